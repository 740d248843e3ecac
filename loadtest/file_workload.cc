#include "loadtest/file_workload.h"

#include <string_view>
#include <utility>

#include "core/config/config_file.h"
#include "core/error.h"

namespace exparse {

absl::StatusOr<Workload> ReadWorkload(const std::string& config_path, const RecordFiles& files,
                                      size_t min_bytes) {
  absl::StatusOr<v1::Config> config = ReadConfigFile(config_path);
  if (!config.ok()) return config.status();
  Workload workload;
  workload.config = *std::move(config);
  EXPARSE_RETURN_IF_ERROR(ForEachRecord(files, {.may_be_empty = true},
                                        [&](std::string_view record, const RecordPlace&) {
                                          workload.Add(record);
                                          return absl::OkStatus();
                                        }));
  if (workload.bytes() == 0) return absl::InvalidArgumentError("the files have no records");
  for (size_t i = 0; workload.bytes() < min_bytes; ++i)
    workload.Add(std::string(workload.record(i)));
  return workload;
}

}  // namespace exparse

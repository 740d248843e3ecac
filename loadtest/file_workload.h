// A workload made of a user's own files.

#ifndef EXPARSE_LOADTEST_FILE_WORKLOAD_H_
#define EXPARSE_LOADTEST_FILE_WORKLOAD_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "cli/record_files.h"
#include "loadtest/workloads.h"

namespace exparse {

// The records of `files`, repeated until there are `min_bytes`.
absl::StatusOr<Workload> ReadWorkload(const std::string& config_path, const RecordFiles& files,
                                      size_t min_bytes);

}  // namespace exparse

#endif  // EXPARSE_LOADTEST_FILE_WORKLOAD_H_

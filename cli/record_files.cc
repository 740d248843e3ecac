#include "cli/record_files.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "cli/progress.h"
#include "cli/tfrecord_reader.h"
#include "core/error.h"

namespace exparse {
namespace {

// Zero if any size is unknown, as a pipe's is.
double TotalBytes(const std::vector<std::string>& paths) {
  double total = 0;
  for (const std::string& path : paths) {
    std::error_code error;
    total += static_cast<double>(std::filesystem::file_size(path, error));
    if (error) return 0;
  }
  return total;
}

}  // namespace

bool StdoutIsTerminal() { return isatty(STDOUT_FILENO) != 0; }

std::string RecordPlace::ToString() const { return absl::StrCat(file, ": record ", number); }

std::string RecordPlace::Describe(const v1::Error& error) const {
  const size_t after_index = error.message().find_first_of(",:");
  if (!error.has_record_index() || after_index == std::string::npos)
    return ToString() + ": " + error.message();
  return ToString() + error.message().substr(after_index);
}

absl::Status ForEachRecord(
    const RecordFiles& files, bool show_progress,
    absl::FunctionRef<absl::Status(const std::string&, const RecordPlace&)> visit) {
  const double total_bytes = TotalBytes(files.paths);
  Progress progress(show_progress);
  uint64_t records = 0;
  uint64_t earlier_bytes = 0;
  std::string record;
  for (const std::string& path : files.paths) {
    absl::StatusOr<TfRecordReader> reader = TfRecordReader::Open(path);
    if (!reader.ok()) return reader.status();
    for (RecordPlace place{reader->name()}; records < files.limit; ++place.number, ++records) {
      const absl::StatusOr<bool> more = reader->Next(record);
      if (!more.ok()) return more.status();
      if (!*more) break;
      EXPARSE_RETURN_IF_ERROR(visit(record, place));
      const auto bytes = static_cast<double>(earlier_bytes + reader->file_bytes_read());
      progress.Update(total_bytes > 0 ? bytes / total_bytes : 0, records);
    }
    earlier_bytes += reader->file_bytes_read();
  }
  return absl::OkStatus();
}

}  // namespace exparse

#include "cli/record_files.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/progress.h"
#include "core/error.h"
#include "io/find_files.h"

namespace exparse {
namespace {

absl::StatusOr<std::vector<std::string>> FindAll(const std::vector<std::string>& patterns) {
  std::vector<std::string> all;
  for (const std::string& pattern : patterns) {
    const auto paths = pattern == "-" ? std::vector{pattern} : FindFiles(pattern);
    if (!paths.ok()) return paths.status();
    all.insert(all.end(), paths->begin(), paths->end());
  }
  return all;
}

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

class CountingReader : public ByteReader {
 public:
  CountingReader(std::unique_ptr<ByteReader> file, double& count)
      : file_(std::move(file)), count_(count) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    std::cout.flush();  // As std::cin would, since a pipe may keep this waiting.
    absl::StatusOr<size_t> read = file_->Read(position, out, size);
    count_ += static_cast<double>(read.value_or(0));
    return read;
  }

 private:
  const std::unique_ptr<ByteReader> file_;
  double& count_;
};

absl::StatusOr<std::string> ReadBare(const Source& source, size_t max_bytes) {
  constexpr size_t kPieceBytes = size_t{64} << 10;
  const ShouldStop never = [] { return false; };
  const std::unique_ptr<ByteReader> file = source.open(never);
  std::string bytes;
  while (bytes.size() <= max_bytes) {
    const size_t size = bytes.size();
    bytes.resize(size + kPieceBytes);
    const absl::StatusOr<size_t> read = file->Read(size, &bytes[size], kPieceBytes);
    if (!read.ok())
      return absl::DataLossError(
          absl::StrCat(PrintableName(source.name), ": ", read.status().message()));
    bytes.resize(size + *read);
    if (*read == 0) return bytes;
  }
  return absl::DataLossError(absl::StrCat(PrintableName(source.name), ": the record is over ",
                                          max_bytes, " bytes (max-record-bytes)"));
}

}  // namespace

bool StdoutIsTerminal() { return isatty(STDOUT_FILENO) != 0; }

absl::Status ForEachRecord(
    const RecordFiles& files, bool show_progress,
    absl::FunctionRef<absl::Status(std::string_view, const RecordPlace&)> visit) {
  const absl::StatusOr<std::vector<std::string>> paths = FindAll(files.patterns);
  if (!paths.ok()) return paths.status();
  if (files.first && paths->size() > 1)
    return absl::InvalidArgumentError(
        "records are numbered in each file, so --record takes one file");
  const double total_bytes = TotalBytes(*paths);
  const ReadOptions options{.max_record_bytes = files.max_record_bytes};
  Progress progress(show_progress);
  uint64_t records = 0;
  uint64_t read = 0;  // With those before the first.
  double bytes = 0;
  for (const std::string& path : *paths) {
    const Source source = PathSource(path);
    if (files.bare) {
      if (records++ >= files.limit) break;
      const absl::StatusOr<std::string> record = ReadBare(source, files.max_record_bytes);
      EXPARSE_RETURN_IF_ERROR(record.ok() ? visit(*record, {source.name}) : record.status());
      continue;
    }
    const auto open = [&](const ShouldStop& stop) {
      return std::make_unique<CountingReader>(source.open(stop), bytes);
    };
    RecordReader reader({source.name, open}, options);
    RecordPlace place{source.name};
    while (records < files.limit) {
      const std::unique_ptr<RecordBlock> block = reader.Next();
      if (block == nullptr && reader.error()) return absl::DataLossError(reader.error()->message);
      if (block == nullptr) break;
      for (size_t i = 0; i < block->records.size() && records < files.limit; ++i, ++place.number) {
        place.offset = block->OffsetOf(i);
        if (place.number >= files.first) {
          EXPARSE_RETURN_IF_ERROR(visit(block->records[i], place));
          ++records;
        }
        progress.Update(total_bytes > 0 ? bytes / total_bytes : 0, ++read);
      }
    }
    if (files.first && records < std::min<uint64_t>(files.limit, 1))
      return absl::OutOfRangeError(absl::StrCat(PrintableName(source.name), ": there is no record ",
                                                *files.first, "; it has ", place.number,
                                                ", numbered from 0"));
  }
  return absl::OkStatus();
}

}  // namespace exparse

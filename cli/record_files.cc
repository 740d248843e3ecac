#include "cli/record_files.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/report/progress.h"
#include "core/base/threads.h"
#include "core/error.h"
#include "io/find_files.h"

namespace exparse {
namespace {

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

absl::Status OutputStatus() {
  return std::cout ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

}  // namespace

bool StdoutIsTerminal() { return isatty(STDOUT_FILENO) != 0; }

absl::StatusOr<Inputs> InputsOf(const RecordFiles& files, bool show_progress) {
  Inputs inputs{{}, files.limit, files.max_record_bytes, UsableCpus()};
  if (files.sample) inputs.sample = {.records = *files.sample};
  const FileSystem local;
  for (const std::string& pattern : files.patterns) {
    if (pattern == "-") {
      inputs.sources.emplace_back(PathSource(pattern)).can_reread = false;
      continue;
    }
    const auto found = FindFiles(pattern, local);
    if (!found.ok()) return found.status();
    for (const FileSystem::Entry& file : *found) inputs.sources.push_back(local.Open(file));
  }
  ShowProgress(inputs, show_progress ? stderr : nullptr);
  return inputs;
}

absl::Status ForEachRecord(
    const RecordFiles& files, const VisitOptions& options,
    absl::FunctionRef<absl::Status(std::string_view, const RecordPlace&)> visit) {
  const absl::StatusOr<Inputs> inputs = InputsOf(files, options.show_progress);
  if (!inputs.ok()) return inputs.status();
  if (files.first && inputs->sources.size() > 1)
    return absl::InvalidArgumentError(
        "records are numbered in each file, so --record takes one file");
  const ReadOptions reading{.max_record_bytes = files.max_record_bytes};
  uint64_t visited = 0;
  uint64_t read = 0;  // With the records before `files.first`.
  for (const Source& source : inputs->sources) {
    if (files.bare) {
      if (visited++ >= files.limit) break;
      const absl::StatusOr<std::string> record = ReadBare(source, files.max_record_bytes);
      EXPARSE_RETURN_IF_ERROR(record.ok() ? visit(*record, {source.name}) : record.status());
      continue;
    }
    CheckedReader reader(source, reading, {.enabled = true, .kind = options.kind});
    RecordPlace place{source.name};
    while (visited < files.limit) {
      std::cout.flush();  // As std::cin would, since a pipe may keep the read waiting.
      EXPARSE_RETURN_IF_ERROR(OutputStatus());
      const std::unique_ptr<RecordBlock> block = reader.Next();
      if (block == nullptr && reader.error()) return reader.error()->ToStatus();
      if (block == nullptr) break;
      for (size_t i = 0; i < block->records.size() && visited < files.limit; ++i, ++place.number) {
        if (place.number < files.first) continue;
        place.offset = block->OffsetOf(i);
        EXPARSE_RETURN_IF_ERROR(visit(block->records[i], place));
        EXPARSE_RETURN_IF_ERROR(OutputStatus());
        ++visited;
      }
      inputs->progress(read += block->records.size());
    }
    if (files.first && visited < std::min<uint64_t>(files.limit, 1))
      return absl::OutOfRangeError(absl::StrCat(PrintableName(source.name), ": there is no record ",
                                                *files.first, "; it has ", place.number,
                                                ", numbered from 0"));
  }
  return visited > 0 || options.may_be_empty || files.limit == 0
             ? absl::OkStatus()
             : NoRecordsError(inputs->sources.size());
}

}  // namespace exparse

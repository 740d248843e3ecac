// Reads the records of the files on a command line.

#ifndef EXPARSE_CLI_RECORD_FILES_H_
#define EXPARSE_CLI_RECORD_FILES_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/pass.h"
#include "io/record_reader.h"

namespace exparse {

struct RecordFiles {
  std::vector<std::string> patterns;                      // See FindFiles. "-" is standard input.
  uint64_t limit = std::numeric_limits<uint64_t>::max();  // Of records, in all.
  size_t max_record_bytes = ReadOptions().max_record_bytes;
  std::optional<uint64_t> first = {};   // The number of the record to start at, in the only file.
  std::optional<uint64_t> sample = {};  // Of records, from across the files.
  bool bare = false;                    // Each file is one record, with no frame around it.
};

// If so, a command that prints as it goes needs no progress bar.
bool StdoutIsTerminal();

// The files, for an analysis on every core. While this lasts, a long run draws a progress bar on
// standard error if that is a terminal.
absl::StatusOr<Inputs> InputsOf(const RecordFiles& files, bool show_progress = true);

struct VisitOptions {
  std::optional<RecordKind> kind = {};  // If not given, each record is of the kind it looks like.
  bool may_be_empty = false;
  bool show_progress = true;
};

// Calls `visit` for each record in turn. It stops when that fails, a file does, or standard output
// can no longer be written. It refuses the same files as RunPass does.
absl::Status ForEachRecord(
    const RecordFiles& files, const VisitOptions& options,
    absl::FunctionRef<absl::Status(std::string_view record, const RecordPlace& place)> visit);

}  // namespace exparse

#endif  // EXPARSE_CLI_RECORD_FILES_H_

// Reads the records of the files on a command line.

#ifndef EXPARSE_CLI_RECORD_FILES_H_
#define EXPARSE_CLI_RECORD_FILES_H_

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

struct RecordFiles {
  std::vector<std::string> paths;
  uint64_t limit = std::numeric_limits<uint64_t>::max();  // Of records, in all.
};

struct RecordPlace {
  std::string file;
  uint64_t number = 0;  // From 0.

  std::string ToString() const;
  // The error's message, with this place instead of the record's index in its batch.
  std::string Describe(const v1::Error& error) const;
};

// If so, a command that prints as it goes needs no progress bar.
bool StdoutIsTerminal();

// Calls `visit` for each record, until it fails or a file does. If `show_progress`
// and standard error is a terminal, a long run draws a progress bar there.
absl::Status ForEachRecord(
    const RecordFiles& files, bool show_progress,
    absl::FunctionRef<absl::Status(const std::string& record, const RecordPlace& place)> visit);

}  // namespace exparse

#endif  // EXPARSE_CLI_RECORD_FILES_H_

// Reads a TFRecord file, and refuses one that holds some other message or kind of record.

#ifndef EXPARSE_IO_CHECKED_READER_H_
#define EXPARSE_IO_CHECKED_READER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "core/plan.h"
#include "io/record_reader.h"

namespace exparse {

// What a file's records must be.
struct ContentCheck {
  bool enabled = false;
  std::optional<RecordKind> kind = {};  // If not given, each record is of the kind it looks like.
};

// A file is refused if one of its first records is foreign and none of them has a feature. The
// blocks are held back while that is in doubt, so a refused file gives no record of defaults.
class CheckedReader {
 public:
  // As for RecordReader. A file that is not read from its start is not checked.
  CheckedReader(const Source& source, const ReadOptions& options, ContentCheck check,
                uint64_t number = 0, uint64_t offset = 0);

  std::unique_ptr<RecordBlock> Next();
  const std::optional<ReadError>& error() const { return refusal_ ? refusal_ : reader_.error(); }
  bool compressed() const { return reader_.compressed(); }

 private:
  // Reads blocks into `held_` until they may be given out, or the file is refused.
  void ReadAndCheck();
  void Examine(const RecordBlock& block, size_t index);

  const std::string name_;
  RecordReader reader_;
  ContentCheck check_;  // It is disabled once a record has shown features.
  std::optional<ReadError> doubt_;
  std::optional<ReadError> refusal_;
  std::deque<std::unique_ptr<RecordBlock>> held_;
};

}  // namespace exparse

#endif  // EXPARSE_IO_CHECKED_READER_H_

// Where an epoch stands. Users store positions, so the meaning of each field is fixed.

#ifndef EXPARSE_IO_POSITION_H_
#define EXPARSE_IO_POSITION_H_

#include <cstdint>
#include <optional>
#include <vector>

namespace exparse {

// Where a record is among the files of a Selection.
struct RecordPosition {
  uint64_t file = 0;    // An index into Selection::files.
  uint64_t number = 0;  // In that file, from 0.
  uint64_t offset = 0;  // Of its frame, after decompression.
};

// Where one stream of a Selection goes on: at a record, or just after it. Its `file` is past the
// stream's last once that has ended.
struct Cursor {
  RecordPosition at = {};
  bool is_after = false;
};

// The default is the start of the epoch.
struct Position {
  uint64_t delivered = 0;  // Records, in all batches so far.

  // Reading starts again here, in each stream. All records before that have been delivered. There
  // are no cursors at the start.
  std::vector<Cursor> cursors = {};
  uint64_t preceding = 0;  // How many records of the files come before the cursors.
  // The checksum of the next record, which tells these files from others of the same names and
  // sizes.
  std::optional<uint32_t> checksum = {};

  // Damage empties the shuffle buffer, and a resumed epoch must do the same at the same record.
  // `refilled_at` records had entered the buffer when it was last empty. Unless `emptied_at` is 0,
  // the buffer is emptied again when that many have entered.
  uint64_t refilled_at = 0;
  uint64_t emptied_at = 0;
};

}  // namespace exparse

#endif  // EXPARSE_IO_POSITION_H_

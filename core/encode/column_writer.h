// Writes one column as map entries.

#ifndef EXPARSE_CORE_ENCODE_COLUMN_WRITER_H_
#define EXPARSE_CORE_ENCODE_COLUMN_WRITER_H_

#include <cstddef>
#include <new>
#include <string>

#include "absl/status/status.h"
#include "core/decode/cell.h"
#include "core/encode/piece_list.h"
#include "core/encoder.h"

namespace exparse {

// Its methods throw std::bad_alloc.
class ColumnWriter {
 public:
  // `named` must outlive the writer. With two levels it is a feature list.
  explicit ColumnWriter(const NamedColumn& named);

  // Converts the values to the type that a record stores, or refuses one. Call it first.
  absl::Status Convert();
  // Writes the rows from `first` up to `end`, which follow those of the last call. The entry of a
  // row goes to the map `first_map + row - first`.
  void Write(size_t first, size_t end, size_t first_map, PieceList& pieces);

 private:
  // Most keys are copied as this many bytes, which end with the key.
  static constexpr size_t kKeyWindow = 48;

  template <ListKind kKind>
  void WriteRows(size_t first, size_t end, size_t first_map, PieceList& pieces);
  // The same for a column with one number in each row, and a key that fits a window.
  template <ListKind kKind>
  void WriteScalars(size_t first, size_t end, size_t first_map, PieceList& pieces);
  // These start a piece with `headroom` before the message, and return where the message starts.
  template <ListKind kKind>
  char* WriteFeature(size_t first_child, size_t end_child, size_t map, size_t headroom,
                     PieceList& pieces) const;
  template <ListKind kKind>
  char* WriteSteps(size_t first_step, size_t end_step, size_t map, size_t headroom,
                   PieceList& pieces);

  const NamedColumn* named_;
  ListKind kind_ = ListKind::kNone;
  const char* values_;
  Buffer converted_;
  std::string key_;  // The key's whole field, after at least enough filler to make a window.
  size_t key_bytes_;
  bool has_scalars_ = false;
  // The positions of the first present row and step that are not written yet.
  size_t next_row_ = 0;
  size_t next_step_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODE_COLUMN_WRITER_H_

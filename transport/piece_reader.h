// Reads a message that arrived in pieces.

#ifndef EXPARSE_TRANSPORT_PIECE_READER_H_
#define EXPARSE_TRANSPORT_PIECE_READER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"

namespace exparse {

// A message's bytes, in order.
using Pieces = absl::Span<const std::string_view>;

inline size_t TotalBytes(Pieces pieces) {
  size_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += piece.size();
  return bytes;
}

class PieceReader {
 public:
  explicit PieceReader(Pieces pieces);

  size_t remaining() const { return remaining_; }
  // The unread bytes of the current piece: none only at the end.
  std::string_view contiguous() const { return current_; }

  // False if the varint is cut off or too long.
  bool ReadVarint(uint64_t& value);

  // Each takes at most remaining().
  void Skip(size_t size) { Read(size, nullptr); }
  void Read(size_t size, char* out);

 private:
  Pieces later_;
  std::string_view current_;
  size_t remaining_;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_PIECE_READER_H_

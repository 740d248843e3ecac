#include "transport/piece_reader.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "core/decode/wire.h"

namespace exparse {

PieceReader::PieceReader(Pieces pieces) : later_(pieces), remaining_(TotalBytes(pieces)) {
  Skip(0);
}

bool PieceReader::ReadVarint(uint64_t& value) {
  const char* p = current_.data();
  if (wire::ReadVarint(p, p + current_.size(), wire::kMaxVarintBytes, value)) {
    Skip(static_cast<size_t>(p - current_.data()));
    return true;
  }
  // It may go on in the next piece.
  std::array<char, wire::kMaxVarintBytes> bytes{};
  size_t size = 0;
  while (remaining_ > 0 && size < bytes.size() &&
         (size == 0 || wire::Byte(&bytes[size - 1]) >= 0x80)) {
    Read(1, &bytes[size++]);
  }
  p = bytes.data();
  return wire::ReadVarint(p, p + size, wire::kMaxVarintBytes, value);
}

void PieceReader::Read(size_t size, char* out) {
  assert(size <= remaining_);
  remaining_ -= size;
  while (true) {
    const size_t part = std::min(size, current_.size());
    if (out != nullptr) out = std::copy_n(current_.data(), part, out);
    current_.remove_prefix(part);
    size -= part;
    if (!current_.empty() || later_.empty()) return;
    current_ = later_.front();
    later_.remove_prefix(1);
  }
}

}  // namespace exparse

#include "core/encode/piece_list.h"

#include <cstring>

#include "core/base/allowance.h"

namespace exparse {

void PieceList::Start(size_t maps) {
  pieces_.clear();
  maps_.assign(maps, {});
  used_pages_ = 0;
  next_ = limit_ = nullptr;
}

char* PieceList::View(char* end, std::string_view bytes) {
  Close(end);
  const uint32_t map = pieces_.back().map;
  Grow(pieces_.emplace_back(Piece{bytes.data(), 0, map}), bytes.size());
  pieces_.push_back({end, 0, map});
  return end;
}

void PieceList::NextPage(size_t bytes) {
  constexpr size_t kPageBytes = size_t{127} << 10;
  if (used_pages_ == pages_.size()) pages_.emplace_back();
  Buffer& page = pages_[used_pages_++];
  Allowance unlimited;
  if (!page.Reserve(std::max(bytes, kPageBytes), unlimited)) throw std::bad_alloc();
  next_ = page.data();
  limit_ = next_ + page.capacity();
}

void PieceList::Write() {
  Map* const maps = maps_.data();
  for (const Piece piece : pieces_) {
    const Map map = maps[piece.map];
    maps[piece.map] = {map.bytes - piece.size, map.next + piece.size};
    // A copy of fixed size is quicker, and the map's later pieces overwrite the excess.
    if (piece.size <= kWideCopy && map.bytes >= kWideCopy) {
      std::memcpy(map.next, piece.data, kWideCopy);
    } else {
      std::memcpy(map.next, piece.data, piece.size);
    }
  }
}

}  // namespace exparse

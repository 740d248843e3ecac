// The bytes of a block of records, in pieces that are not in their places yet.
//
// A column is encoded down all the rows, so its dtype is fixed and its branches predict well. But a
// message's length comes before it. So each entry is first written to scratch memory, from its
// values outwards, and is copied to its record once all the sizes are known.

#ifndef EXPARSE_CORE_ENCODE_PIECE_LIST_H_
#define EXPARSE_CORE_ENCODE_PIECE_LIST_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "core/encode/varints.h"

namespace exparse {

// Its methods throw std::bad_alloc.
class PieceList {
 public:
  // Longer runs of bytes are not worth copying twice.
  static constexpr size_t kMaxCopiedBytes = 256;

  // Empties the list, for records with `maps` maps in all. Each record has one or two.
  void Start(size_t maps);

  // Starts a piece of a map, and returns where to write it. There is room for `bytes` bytes after
  // that place, and for `headroom` before it.
  char* Open(size_t map, size_t headroom, size_t bytes) {
    const size_t needed = headroom + bytes + kWideCopy;
    if (static_cast<size_t>(limit_ - next_) < needed) NextPage(needed);
    pieces_.push_back({next_ + headroom, 0, static_cast<uint32_t>(map)});
    return next_ + headroom;
  }
  // Adds `bytes` to the open piece, which has been written up to `end`, and returns its new end.
  // They must stay in place if they are too long to be copied, and then they take no room.
  char* Add(char* end, std::string_view bytes) {
    if (bytes.size() > kMaxCopiedBytes) return View(end, bytes);
    return std::copy(bytes.begin(), bytes.end(), end);
  }
  void Close(char* end) {
    Grow(pieces_.back(), static_cast<size_t>(end - pieces_.back().data));
    next_ = end;
  }
  // Adds `count` whole pieces of up to `bytes` bytes each. write(i, out) writes one, and returns
  // its map and its end.
  template <typename Write>
  void AddEach(size_t count, size_t bytes, Write write) {
    if (const size_t needed = count * bytes + kWideCopy;
        static_cast<size_t>(limit_ - next_) < needed)
      NextPage(needed);
    pieces_.resize(pieces_.size() + count);
    // These are locals, since the compiler must assume that any store of bytes changes a member.
    Piece* const pieces = pieces_.data() + pieces_.size() - count;
    Map* const maps = maps_.data();
    char* out = next_;
    for (size_t i = 0; i < count; ++i) {
      const auto [map, end] = write(i, out);
      pieces[i] = {out, static_cast<uint32_t>(end - out), static_cast<uint32_t>(map)};
      maps[map].bytes += static_cast<size_t>(end - out);
      out = end;
    }
    next_ = out;
  }
  // The number that the next piece will have.
  size_t count() const { return pieces_.size(); }
  // Makes a closed piece start earlier, in its headroom.
  void MoveStart(size_t piece, const char* start) {
    Grow(pieces_[piece], static_cast<size_t>(pieces_[piece].data - start));
    pieces_[piece].data = start;
  }

  size_t bytes(size_t map) const { return maps_[map].bytes; }
  // Says where a map goes. None may have more than 4 GiB.
  void Place(size_t map, char* out) { maps_[map].next = out; }
  // Copies all pieces to their maps' places.
  void Write();

 private:
  static constexpr size_t kWideCopy = 64;
  static_assert(kWideCopy >= kVarintOvershoot);

  struct Piece {
    const char* data;
    uint32_t size;
    uint32_t map;
  };
  struct Map {
    size_t bytes = 0;  // Those that are not written yet.
    char* next = nullptr;
  };

  void Grow(Piece& piece, size_t bytes) {
    piece.size += static_cast<uint32_t>(bytes);
    maps_[piece.map].bytes += bytes;
  }
  char* View(char* end, std::string_view bytes);
  void NextPage(size_t bytes);

  std::vector<Piece> pieces_;
  std::vector<Map> maps_;
  std::vector<Buffer> pages_;
  size_t used_pages_ = 0;
  char* next_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODE_PIECE_LIST_H_

// Writes varints. These functions may write up to kVarintOvershoot bytes past what they return.

#ifndef EXPARSE_CORE_ENCODE_VARINTS_H_
#define EXPARSE_CORE_ENCODE_VARINTS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/decode/wire.h"

namespace exparse {

inline constexpr size_t kVarintOvershoot = 16;

inline size_t VarintBytes(uint64_t value) {
  return static_cast<size_t>((63 - std::countl_zero(value | 1)) * 9 + 73) / 64;
}

// Lengths vary from value to value, so it has no branch on them.
inline char* WriteVarint(uint64_t value, char* out) {
  constexpr uint64_t kContinuations = 0x8080808080808080;
  // Each step halves the groups of bits, until seven are in each byte.
  uint64_t low = (value & 0x000000000FFFFFFF) | (value & 0x00FFFFFFF0000000) << 4;
  low = (low & 0x00003FFF00003FFF) | (low & 0x0FFFC0000FFFC000) << 2;
  low = (low & 0x007F007F007F007F) | (low & 0x3F803F803F803F80) << 1;
  // Counting leading zeros is slow on some CPUs, unless the build may assume a newer instruction.
  const auto low_bytes = static_cast<size_t>(8 - std::countr_zero(__builtin_bswap64(low | 1)) / 8);
  const size_t bytes =
      std::max(low_bytes, (value >> 56 != 0 ? 9 : 0) + static_cast<size_t>(value >> 63));
  static constexpr auto kMarks = [] {
    std::array<uint64_t, wire::kMaxVarintBytes + 1> marks{};
    for (size_t size = 2; size < marks.size(); ++size)
      marks[size] = kContinuations >> 8 * (8 - std::min<size_t>(size - 1, 8));
    return marks;
  }();
  low |= kMarks[bytes];
  // The top bit is both the ninth byte's continuation and the whole of the tenth.
  const auto high = static_cast<uint16_t>(value >> 56 | 0x100);
  std::memcpy(out, &low, sizeof(low));
  std::memcpy(out + sizeof(low), &high, sizeof(high));
  return out + bytes;
}

// Writes four values of at most 28 bits, with one vector for all their arithmetic.
inline char* WriteShortVarints(const char* values, char* out) {
  using Lanes = uint32_t __attribute__((vector_size(16)));
  Lanes words = __builtin_shufflevector(wire::Load<Lanes>(values),
                                        wire::Load<Lanes>(values + sizeof(Lanes)), 0, 2, 4, 6);
  const auto more_than = [&](uint32_t bytes) {
    return std::bit_cast<Lanes>(words >> 7 * bytes != 0);
  };
  const std::array<Lanes, 3> more = {more_than(1), more_than(2), more_than(3)};
  words = (words & 0x00003FFF) | (words & 0x0FFFC000) << 2;
  words = (words & 0x007F007F) | (words & 0x3F803F80) << 1;
  words |= (more[0] & 0x80) | (more[1] & 0x8000) | (more[2] & 0x800000);
  const auto bytes = std::bit_cast<std::array<uint32_t, 4>>(1 - more[0] - more[1] - more[2]);
  for (size_t i = 0; const uint32_t word : std::bit_cast<std::array<uint32_t, 4>>(words)) {
    std::memcpy(out, &word, sizeof(word));
    out += bytes[i++];
  }
  return out;
}

// `values` holds `count` int64s, at any alignment.
inline char* WriteVarints(const char* values, size_t count, char* out) {
  constexpr size_t kGroup = 8;
  const auto at = [&](size_t i) { return wire::Load<uint64_t>(values + i * sizeof(uint64_t)); };
  for (; count >= kGroup; count -= kGroup, values += kGroup * sizeof(uint64_t)) {
    using Pair = uint64_t __attribute__((vector_size(16)));
    const auto pair = [&](size_t i) { return wire::Load<Pair>(values + i * sizeof(Pair)); };
    const Pair bits = pair(0) | pair(1) | pair(2) | pair(3);
    if (const uint64_t any = bits[0] | bits[1]; any < 0x80) {
      // Masks, labels and padding are runs of single bytes.
      const Pair packed = pair(0) | pair(1) << 16 | pair(2) << 32 | pair(3) << 48;
      const uint64_t bytes = packed[0] | packed[1] << 8;
      std::memcpy(out, &bytes, kGroup);
      out += kGroup;
    } else if (any >> 28 == 0) {
      out =
          WriteShortVarints(values + kGroup / 2 * sizeof(uint64_t), WriteShortVarints(values, out));
    } else {
      for (size_t i = 0; i < kGroup; ++i) out = WriteVarint(at(i), out);
    }
  }
  for (size_t i = 0; i < count; ++i) out = WriteVarint(at(i), out);
  return out;
}

// The most bytes of a field's tag and length.
inline constexpr size_t kMaxFieldHeader = 1 + wire::kMaxVarintBytes;

// Writes a field's tag and length so that they end at `body`, and returns where they start. It
// writes nothing else.
inline char* PrependHeader(uint32_t tag, size_t size, char* body) {
  if (size < 0x80) {
    const auto header = static_cast<uint16_t>(tag | size << 8);
    std::memcpy(body - 2, &header, 2);
    return body - 2;
  }
  char* const start = body - VarintBytes(size) - 1;
  *start = static_cast<char>(tag);
  for (char* p = start + 1; p != body; ++p, size >>= 7) *p = static_cast<char>(size | 0x80);
  body[-1] = static_cast<char>(body[-1] & 0x7F);
  return start;
}

// The bytes of a whole field with `size` bytes in it.
inline size_t FieldBytes(size_t size) { return 1 + VarintBytes(size) + size; }

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODE_VARINTS_H_

// The table by which the vector decoders of short varints find them.

#ifndef EXPARSE_CORE_DECODE_VARINT_SHUFFLES_H_
#define EXPARSE_CORE_DECODE_VARINT_SHUFFLES_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace exparse {

// For each set of starts among 8 bytes, the shuffle that moves 4 bytes from each start
// into consecutive 32-bit lanes.
alignas(32) inline constexpr auto kGatherShuffles = [] {
  std::array<std::array<uint32_t, 8>, 256> shuffles{};
  for (size_t starts = 0; starts < shuffles.size(); ++starts) {
    size_t lane = 0;
    for (uint32_t byte = 0; byte < 8; ++byte) {
      if ((starts >> byte & 1) != 0) shuffles[starts][lane++] = 0x03020100 + 0x01010101 * byte;
    }
  }
  return shuffles;
}();

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_VARINT_SHUFFLES_H_

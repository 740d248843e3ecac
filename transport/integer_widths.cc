#include "transport/integer_widths.h"

#include <type_traits>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include <bit>
#include "absl/types/span.h"

namespace exparse {
namespace {

// The loops below take this many elements at a time, with no branch, so that they use vectors.
constexpr size_t kIntegerBlock = 512;

// The fewest bytes that hold the set bits of mark(value), for every value. It is a power of two.
template <typename Bits, typename Mark>
size_t BytesNeeded(absl::Span<const Bits> values, Meter& meter, Mark mark) {
  constexpr size_t kLanes = 16;  // Separate results, so that no vector waits for the last.
  Bits any = 0;
  for (size_t first = 0; first < values.size(); first += kIntegerBlock) {
    const absl::Span<const Bits> block = values.subspan(first, kIntegerBlock);
    if (block.size() == kIntegerBlock) {
      std::array<Bits, kLanes> lanes{};
      for (size_t i = 0; i < kIntegerBlock; i += kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] |= mark(block[i + lane]);
      }
      for (const Bits lane : lanes) any |= lane;
    } else {
      for (const Bits value : block) any |= mark(value);
    }
    if (!meter.Spend(kIntegerBlock) || any >> 4 * sizeof(Bits) != 0) return sizeof(Bits);
  }
  return std::bit_ceil((static_cast<size_t>(std::bit_width(any)) + 7) / 8);
}

template <typename T>
DType NarrowestOf(DType dtype, std::string_view content, Meter& meter) {
  // Indexed by half the bytes.
  constexpr std::array kUnsigned = {v1::DATA_TYPE_UINT8, v1::DATA_TYPE_UINT16,
                                    v1::DATA_TYPE_UINT32};
  constexpr std::array kSigned = {v1::DATA_TYPE_INT8, v1::DATA_TYPE_INT16, v1::DATA_TYPE_INT32};
  using Bits = std::make_unsigned_t<T>;
  const absl::Span<const Bits> values(reinterpret_cast<const Bits*>(content.data()),
                                      content.size() / sizeof(T));
  size_t bytes = BytesNeeded(values, meter, [](Bits bits) { return bits; });
  if (bytes < sizeof(T)) return kUnsigned[bytes / 2];
  if (!std::is_signed_v<T>) return dtype;
  // This sets each bit that differs from the one below it, so the sign's copies become zeros.
  bytes = BytesNeeded(values, meter, [](Bits bits) { return static_cast<Bits>(bits ^ bits << 1); });
  return bytes < sizeof(T) ? kSigned[bytes / 2] : dtype;
}

template <typename From, typename To>
void ConvertBlock(const From* __restrict from, size_t count, To* __restrict to) {
  for (size_t i = 0; i < count; ++i)
    to[i] = static_cast<To>(from[i]);  // NOLINT(bugprone-signed-char-misuse)
}

template <typename From, typename To>
bool ConvertAll(std::string_view content, char* out, Meter& meter) {
  const auto* const from = reinterpret_cast<const From*>(content.data());
  const size_t count = content.size() / sizeof(From);
  for (size_t first = 0; first < count; first += kIntegerBlock) {
    const size_t size = std::min(kIntegerBlock, count - first);
    if constexpr (sizeof(To) > sizeof(From)) {
      ConvertBlock(from + first, size, reinterpret_cast<To*>(out) + first);
    } else {
      std::array<To, kIntegerBlock> block;
      ConvertBlock(from + first, size, block.data());
      std::memcpy(out + first * sizeof(To), block.data(), size * sizeof(To));
    }
    if (!meter.Spend(size)) return false;
  }
  return true;
}

}  // namespace

DType NarrowestType(DType dtype, std::string_view content, Meter& meter) {
  return VisitNumeric(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T> && sizeof(T) > 1) {
      return NarrowestOf<T>(dtype, content, meter);
    } else {
      return dtype;
    }
  });
}

bool ConvertIntegers(DType from, std::string_view content, DType to, char* out, Meter& meter) {
  return VisitNumeric(from, [&]<typename From>(From) {
    return VisitNumeric(to, [&]<typename To>(To) {
      if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
        // The low bits are the same with a sign and without.
        return ConvertAll<From, std::make_unsigned_t<To>>(content, out, meter);
      } else {
        return false;
      }
    });
  });
}

}  // namespace exparse

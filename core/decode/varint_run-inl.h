// Decodes packed varints. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_VARINT_RUN_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_VARINT_RUN_INL_H_
#undef EXPARSE_CORE_DECODE_VARINT_RUN_INL_H_
#else
#define EXPARSE_CORE_DECODE_VARINT_RUN_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/decode/avx2_varints.h"
#include "core/decode/avx512_varints.h"
#include "core/decode/portable_varints-inl.h"
#include "core/decode/wire.h"

#undef EXPARSE_TARGET_IS_AVX2
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_BMI2_FMA)
#define EXPARSE_TARGET_IS_AVX2 1
#else
#define EXPARSE_TARGET_IS_AVX2 0
#endif
#define EXPARSE_TARGET_IS_AVX512 (EXPARSE_TARGET_IS_AVX2 && HWY_TARGET <= HWY_AVX3_DL)

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
#if EXPARSE_TARGET_IS_AVX2
namespace vectors = avx2;
#else
namespace vectors = portable;
#endif

inline constexpr uint64_t kContinuationBits = 0x8080808080808080;
inline constexpr size_t kWindow = 64;
// How many values of rubbish a fast loop may write after the real ones.
inline constexpr size_t kOvershoot = 8;

// Joins the low 7 bits of each byte of a word into 56 bits.
HWY_INLINE uint64_t Pack56(uint64_t x) {
  x = (x & 0x007F007F007F007F) | (x & 0x7F007F007F007F00) >> 1;
  x = (x & 0x00003FFF00003FFF) | (x & 0x3FFF00003FFF0000) >> 2;
  return (x & 0x000000000FFFFFFF) | (x & 0x0FFFFFFF00000000) >> 4;
}

HWY_INLINE size_t LowestBit(uint64_t nonzero) {
  return hwy::Num0BitsBelowLS1Bit_Nonzero64(nonzero);
}

// The varint at `p`, which is known to take at most 8 bytes, or 10 if kLong.
template <bool kLong>
HWY_INLINE int64_t VarintAt(const char* p) {
  const auto word = wire::Load<uint64_t>(p);
  const uint64_t stops = ~word & kContinuationBits;
  uint64_t value = Pack56(word & (stops ^ (stops - 1)));
  if constexpr (kLong) {
    // The ninth byte's continuation bit lies just where the tenth's one bit goes.
    const uint64_t top = wire::Byte(p + 8) & (wire::Byte(p + 9) << 7 | 0x7F);
    value |= top << 56 & -static_cast<uint64_t>(stops == 0);
  }
  return static_cast<int64_t>(value);
}

// One bit for each of the kWindow bytes at `p`: set if its varint goes on.
HWY_INLINE uint64_t ContinuationMask(const char* p) {
  const hn::CappedTag<int8_t, kWindow> d;
  uint64_t mask = 0;
  for (size_t i = 0; i < kWindow; i += hn::Lanes(d)) {
    uint64_t bits = 0;
    const auto bytes = hn::LoadU(d, reinterpret_cast<const int8_t*>(p + i));
    hn::StoreMaskBits(d, hn::Lt(bytes, hn::Zero(d)), reinterpret_cast<uint8_t*>(&bits));
    mask |= bits << i;
  }
  return mask;
}

// Shifts a window's mask down by `bits`, and fills it from the next window's.
HWY_INLINE uint64_t ShiftAcross(uint64_t mask, uint64_t next, size_t bits) {
  return mask >> bits | next << (kWindow - bits);
}

// Small varints make several lines of output from each line of input, faster than hardware
// prefetches memory that has left the cache. This fetches a window's worth, a few windows ahead.
HWY_INLINE void PrefetchOutput(const int64_t* out) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 2048;
  for (size_t at = 0; at < kWindow * sizeof(int64_t); at += kLine)
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(out) + kAhead + at), 1);
}

// Widens `count` bytes, rounded up to a multiple of 8.
HWY_INLINE void WidenBytes(const char* p, size_t count, int64_t* out) {
  const hn::CappedTag<uint64_t, 8> d64;
  const hn::Rebind<uint32_t, decltype(d64)> d32;
  const hn::Rebind<uint8_t, decltype(d64)> d8;
  for (size_t i = 0; i < count; i += hn::Lanes(d64)) {
    const auto bytes = hn::LoadU(d8, reinterpret_cast<const uint8_t*>(p + i));
    hn::StoreU(hn::PromoteTo(d64, hn::PromoteTo(d32, bytes)), d64,
               reinterpret_cast<uint64_t*>(out + i));
  }
}

// Decodes the varints whose first bytes are the set bits of `starts`.
template <bool kLong>
HWY_INLINE void DecodeEach(const char* p, uint64_t starts, int64_t* out) {
  for (; starts != 0; starts &= starts - 1) *out++ = VarintAt<kLong>(p + LowestBit(starts));
}

// Decodes the varints in [p, end), which has slack after it. May write anywhere
// in [out, limit). Returns the end of the values, or null if they are damaged or
// do not fit.
//
// Each window takes the varints that start in it, wherever they end. So windows lie at fixed
// places, and none waits for the one before it to be read.
HWY_INLINE int64_t* DecodeVarintRun(const char* p, const char* end, int64_t* out,
                                    const int64_t* limit) {
  static_assert(2 * kWindow <= kSlack);
  if (HWY_UNLIKELY(p != end && wire::Byte(end - 1) >= 0x80)) return nullptr;
  uint64_t next = ContinuationMask(p);
  for (uint64_t carried = 0; p < end; p += kWindow) {
    const uint64_t goes_on = std::exchange(next, ContinuationMask(p + kWindow));
    const size_t size = HWY_MIN(static_cast<size_t>(end - p), kWindow);
    const uint64_t inside = ~uint64_t{0} >> (kWindow - size);
    const auto room = static_cast<size_t>(limit - out);
    if (((goes_on & inside) | carried) == 0 && room >= kWindow) {
      if (size == kWindow) {
        PrefetchOutput(out);
        WidenBytes(p, kWindow, out);  // A constant count, so it unrolls.
      } else {
        WidenBytes(p, size, out);
      }
      out += size;
      continue;
    }
    const uint64_t starts = ~(goes_on << 1 | carried) & inside;
    carried = goes_on >> (kWindow - 1);
    const size_t count = hwy::PopCount(starts);
    if (HWY_UNLIKELY(count > room)) return nullptr;
#if EXPARSE_TARGET_IS_AVX2 && !EXPARSE_TARGET_IS_AVX512
    // A window of so few varints has long ones, and the decoder for those checks them itself.
    if (count <= kOvershoot && size == kWindow && HWY_LIKELY(room >= kOvershoot) &&
        HWY_LIKELY(avx2::DecodeLong(p, kOvershoot, starts, out))) {
      out += count;
      continue;
    }
#endif
    const uint64_t run_of_2 = goes_on & ShiftAcross(goes_on, next, 1);
    const uint64_t next_2 = next & next >> 1;
    const uint64_t run_of_4 = run_of_2 & ShiftAcross(run_of_2, next_2, 2);
    const bool is_long = (run_of_4 & starts) != 0;
    if (is_long) {
      const uint64_t run_of_10 = run_of_4 & ShiftAcross(run_of_4, next_2 & next_2 >> 2, 4) &
                                 ShiftAcross(run_of_2, next_2, 8);
      if (HWY_UNLIKELY((run_of_10 & starts) != 0)) return nullptr;
    } else {
      PrefetchOutput(out);
    }
#if EXPARSE_TARGET_IS_AVX512
    is_long ? avx512::Decode<true>(p, count, starts, out)
            : avx512::Decode<false>(p, count, starts, out);
#elif HWY_TARGET != HWY_SCALAR
    if (HWY_UNLIKELY(room < count + kOvershoot)) {
      DecodeEach<true>(p, starts, out);
    } else if (!is_long) {
      vectors::DecodeShort(p, size, starts, out);
    } else {
      vectors::DecodeLong(p, count, starts, out);
    }
#else
    is_long ? DecodeEach<true>(p, starts, out) : DecodeEach<false>(p, starts, out);
#endif
    out += count;
  }
  return out;
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_VARINT_RUN_INL_H_

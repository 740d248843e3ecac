// Decodes several varints at once with Highway's portable operations, for NEON and for x86 before
// AVX2. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_PORTABLE_VARINTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_PORTABLE_VARINTS_INL_H_
#undef EXPARSE_CORE_DECODE_PORTABLE_VARINTS_INL_H_
#else
#define EXPARSE_CORE_DECODE_PORTABLE_VARINTS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "core/decode/varint_shuffles.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE::portable {
#if HWY_TARGET != HWY_SCALAR

namespace hn = hwy::HWY_NAMESPACE;

// The high bit of each byte that ends a varint.
template <typename D>
HWY_INLINE hn::Vec<D> Stops(D d, hn::Vec<D> bytes) {
  return hn::AndNot(bytes, hn::Set(d, static_cast<hn::TFromD<D>>(0x8080808080808080)));
}

// Each half of a Lane holds a number in its low kBits. Puts the upper number just above the lower
// one. The bits above both are rubbish.
template <typename Lane, int kBits, typename D>
HWY_INLINE hn::Vec<D> JoinHalves(D d, hn::Vec<D> halves) {
  const hn::Repartition<Lane, D> lanes;
  const auto both = hn::BitCast(lanes, halves);
  const auto upper = hn::ShiftRight<int{4 * sizeof(Lane)} - kBits>(both);
  const auto low_bits = hn::Set(lanes, (Lane{1} << kBits) - 1);
  return hn::BitCast(d, hn::OrAnd(hn::AndNot(low_bits, upper), low_bits, both));
}

// The value of the varint that starts each lane, or of as much of it as the lane holds.
template <typename D>
HWY_INLINE hn::Vec<D> Pack(D d, hn::Vec<D> bytes) {
  using Lane = hn::TFromD<D>;
  // Subtracting 1 from the stops leaves ones below the first stop. Above it, only continuation bits
  // are left, which joining drops.
  auto value = hn::And(bytes, hn::Sub(Stops(d, bytes), hn::Set(d, 1)));
  value = JoinHalves<uint32_t, 14>(d, JoinHalves<uint16_t, 7>(d, value));
  if constexpr (sizeof(Lane) == sizeof(uint64_t)) value = JoinHalves<uint64_t, 28>(d, value);
  return hn::And(value, hn::Set(d, (Lane{1} << 7 * sizeof(Lane)) - 1));
}

// These decode the varints that start at the set bits of `starts`, and write up to 8 values of
// rubbish after them.

// For varints of up to 4 bytes, which start in the first `size` bytes.
HWY_INLINE void DecodeShort(const char* p, size_t size, uint64_t starts, int64_t* out) {
  const hn::CappedTag<uint32_t, 8> d;
  const hn::Half<decltype(d)> half;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  const hn::Repartition<uint64_t, decltype(d)> d64;
  for (size_t at = 0; at < size; at += 8, starts >>= 8) {
    const auto bytes = hn::LoadDup128(d8, reinterpret_cast<const uint8_t*>(p + at));
    const uint32_t* shuffle = kGatherShuffles[starts & 0xFF].data();
    for (size_t lane = 0; lane < 8; lane += hn::Lanes(d)) {
      const auto values = Pack(d, hn::TableLookupBytes(bytes, hn::Load(d, shuffle + lane)));
      auto* to = reinterpret_cast<uint64_t*>(out + lane);
      hn::StoreU(hn::PromoteTo(d64, hn::LowerHalf(half, values)), d64, to);
      hn::StoreU(hn::PromoteTo(d64, hn::UpperHalf(half, values)), d64, to + hn::Lanes(d64));
    }
    out += hwy::PopCount(starts & 0xFF);
  }
}

// For `count` varints of up to 10 bytes.
HWY_INLINE void DecodeLong(const char* p, size_t count, uint64_t starts, int64_t* out) {
  const hn::Full128<uint64_t> d;
  const hn::Full128<uint8_t> d8;
  const auto next = [&]() HWY_ATTR {
    constexpr uint64_t kLastByte = uint64_t{1} << 63;  // Is read again when the starts run out.
    const char* start = p + hwy::Num0BitsBelowLS1Bit_Nonzero64(starts | kLastByte);
    starts &= starts - 1;
    return hn::BitCast(d, hn::LoadU(d8, reinterpret_cast<const uint8_t*>(start)));
  };
  for (size_t i = 0; i < count; i += 2) {
    const auto first = next();
    const auto second = next();
    const auto words = hn::InterleaveLower(d, first, second);
    const auto tails = hn::InterleaveUpper(d, first, second);
    // The ninth byte's continuation bit lies just where the tenth's one bit goes.
    const auto top =
        hn::And(hn::ShiftLeft<56>(tails), hn::Or(hn::ShiftLeft<55>(tails), hn::Set(d, INT64_MAX)));
    const auto has_ninth = hn::Eq(Stops(d, words), hn::Zero(d));
    hn::StoreU(hn::Or(Pack(d, words), hn::IfThenElseZero(has_ninth, top)), d,
               reinterpret_cast<uint64_t*>(out + i));
  }
}

#endif  // HWY_TARGET != HWY_SCALAR
}  // namespace exparse::HWY_NAMESPACE::portable
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_PORTABLE_VARINTS_INL_H_

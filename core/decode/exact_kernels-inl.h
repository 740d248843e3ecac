// The kernels for columns of fixed shape. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_EXACT_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_EXACT_KERNELS_INL_H_
#undef EXPARSE_CORE_DECODE_EXACT_KERNELS_INL_H_
#else
#define EXPARSE_CORE_DECODE_EXACT_KERNELS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "core/decode/codecs-inl.h"
#include "core/decode/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

template <typename Codec>
HWY_INLINE size_t DecodeScalars(ExactTask& task, size_t unit) {
  const absl::Span<const Cell> cells = task.cells;
  auto* const out = reinterpret_cast<typename Codec::Element*>(task.out);
#if EXPARSE_TARGET_IS_AVX2
  if constexpr (Codec::kKind != ListKind::kBytes) {
    while (
        unit + 4 <= cells.size() &&
        avx2::DecodeScalars(&cells[unit], HeaderAtSizeZero(Codec::kKind), kHeaderStep, out + unit))
      unit += 4;
  }
#endif
  while (unit < cells.size() && HWY_LIKELY(Codec::Scalar(Cell(cells[unit]), out[unit]))) ++unit;
  return unit;
}

inline constexpr int32_t kExponent = 0x7F800000;  // All ones in a NaN or an infinity.

HWY_INLINE bool IsFinite(uint32_t bits) { return (bits & kExponent) != kExponent; }

// True if none of the `count` floats at `p` is a NaN or an infinity. With kCopy it copies
// them to `out` as well, and the check hides in the time that the copy waits on memory.
template <bool kCopy>
HWY_INLINE bool CheckFloats(const char* p, size_t count, char* out) {
  const size_t size = count * sizeof(float);
  size_t at = 0;
  bool finite = true;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int32_t> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  auto greatest = hn::Zero(d);
  const size_t step = hn::Lanes(d8);
#pragma GCC unroll 4
  for (; at + step <= size; at += step) {
    const auto bytes = hn::LoadU(d8, reinterpret_cast<const uint8_t*>(p + at));
    if constexpr (kCopy) hn::StoreU(bytes, d8, reinterpret_cast<uint8_t*>(out + at));
    greatest = hn::Max(greatest, hn::And(hn::BitCast(d, bytes), hn::Set(d, kExponent)));
  }
  finite = hn::AllTrue(d, hn::Lt(greatest, hn::Set(d, kExponent)));
#endif
  for (; at < size; at += sizeof(float)) {
    if constexpr (kCopy) std::memcpy(out + at, p + at, sizeof(float));
    finite &= IsFinite(Load<uint32_t>(p + at));
  }
  return finite;
}

inline size_t DecodeFloatVectors(ExactTask& task, size_t unit) {
  const absl::Span<const Cell> cells = task.cells;
  const size_t count = task.count;
  const size_t size = count * sizeof(float);
  char* out = task.out + unit * size;
  // A short vector's whole header is known, and one copy of constant size moves it.
  constexpr size_t kShort = FloatCodec::kShortRunBytes;
  for (; size <= kShort && unit * size + kShort <= cells.size() * size; ++unit, out += size) {
    if (cells[unit].size != kScalarHeaderBytes + size ||
        !HasScalarHeader(cells[unit], ListKind::kFloat))
      break;
    std::memcpy(out, cells[unit].data + kScalarHeaderBytes, kShort);
  }
  for (; unit < cells.size() && cells[unit].size < Cell::kInParts; ++unit, out += size) {
    const char* p = cells[unit].data;
    const char* end = p + cells[unit].size;
    if (!EnterOnlyField(p, end, TagOf(ListKind::kFloat)) ||
        !EnterOnlyField(p, end, wire::kField1) || static_cast<size_t>(end - p) != size) {
      break;
    }
    task.known_finite += CheckFloats<true>(p, count, out) ? 1 : 0;
  }
  return unit;
}

template <typename Codec>
HWY_NOINLINE size_t DecodeVectors(ExactTask& task, size_t unit, size_t end_unit) {
  using Element = typename Codec::Element;
  const absl::Span<const Cell> cells = task.cells;
  const size_t count = task.count;
  auto* const out = reinterpret_cast<Element*>(task.out);
  for (; unit < end_unit; ++unit) {
    Element* row = out + unit * count;
    PrefetchCell(cells[HWY_MIN(unit + 2, cells.size() - 1)]);
    if (DecodeCell<Codec>(cells[unit], row, out + cells.size() * count, *task.meter) != row + count)
      break;
  }
  return unit;
}

template <typename Codec>
size_t DecodeExact(ExactTask& task, size_t unit) {
  const size_t units = task.cells.size();
  if (task.count > 1) {
    return Codec::kKind == ListKind::kFloat && task.count * sizeof(float) <= Meter::kSlice
               ? DecodeFloatVectors(task, unit)
               : DecodeVectors<Codec>(task, unit, units);
  }
  for (;; ++unit) {
    unit = DecodeScalars<Codec>(task, unit);
    // A long string is a plain scalar too.
    if (unit == units || DecodeVectors<Codec>(task, unit, unit + 1) == unit) return unit;
  }
}

inline bool AllFinite(const float* values, size_t count) {
  return CheckFloats<false>(reinterpret_cast<const char*>(values), count, nullptr);
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_EXACT_KERNELS_INL_H_

// The kernels for the scan's table of scalars. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_SCALAR_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_SCALAR_KERNELS_INL_H_
#undef EXPARSE_CORE_DECODE_SCALAR_KERNELS_INL_H_
#else
#define EXPARSE_CORE_DECODE_SCALAR_KERNELS_INL_H_
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "core/decode/exact_kernels-inl.h"
#include "core/scan/scalar_cell.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

template <typename Element>
HWY_INLINE Element ValueIn(const ScalarCell& cell) {
  if constexpr (std::is_same_v<Element, StringRef>) {
    return cell.string();
  } else if constexpr (std::is_same_v<Element, uint32_t>) {
    return static_cast<uint32_t>(cell.low);
  } else {
    return static_cast<int64_t>(Pack56(cell.low) | (cell.high & 0x7F) << 56 | cell.high >> 8 << 63);
  }
}

// The loop has no branch, since whether a feature is present cannot be predicted.
template <typename Element, bool kTally>
HWY_INLINE ScalarCounts Spread(absl::Span<const ScalarCell> cells, const char* fill_bytes,
                               char* out_bytes, uint32_t* HWY_RESTRICT tally) {
  const auto fill = Load<Element>(fill_bytes);
  auto* HWY_RESTRICT const out = reinterpret_cast<Element*>(out_bytes);
  const ScalarCell* HWY_RESTRICT const in = cells.data();
  uint32_t count = 0;
  uint32_t not_finite = 0;
  size_t row = 0;
#if EXPARSE_TARGET_IS_AVX2
  if constexpr (std::is_same_v<Element, int64_t>) {
    const hn::Full128<uint32_t> d;
    auto counts = hn::Zero(d);
    for (; row + 4 <= cells.size(); row += 4) {
      const auto present =
          hn::Add(hn::Vec128<uint32_t>{avx2::SpreadInts(in + row, fill, out + row)}, hn::Set(d, 1));
      counts = hn::Add(counts, present);
      if constexpr (kTally) hn::StoreU(hn::Add(hn::LoadU(d, tally + row), present), d, tally + row);
    }
    count = hn::GetLane(hn::SumOfLanes(d, counts));
  }
#endif
  for (; row < cells.size(); ++row) {
    const auto value = ValueIn<Element>(in[row]);
    const uint32_t present = in[row].present() ? 1 : 0;
    out[row] = value | (fill & (static_cast<Element>(present) - 1));
    if constexpr (kTally) tally[row] += present;
    count += present;
    if constexpr (std::is_same_v<Element, uint32_t>) not_finite |= IsFinite(value) ? 0 : 1;
  }
  return {count, not_finite == 0};
}

template <typename Element>
HWY_NOINLINE ScalarCounts SpreadMany(absl::Span<const ScalarCell> cells, const char* fill,
                                     char* out, uint32_t* tally) {
  return tally != nullptr ? Spread<Element, true>(cells, fill, out, tally)
                          : Spread<Element, false>(cells, fill, out, tally);
}

template <typename Element>
ScalarCounts SpreadScalars(absl::Span<const ScalarCell> cells, const char* fill, char* out,
                           uint32_t* tally) {
  if (cells.size() != 1) return SpreadMany<Element>(cells, fill, out, tally);
  // A batch of one should not pay for setting up a vector loop.
  if (tally != nullptr) *tally += cells[0].present() ? 1 : 0;
  return Spread<Element, false>({cells.data(), 1}, fill, out, nullptr);
}

template <typename Element>
size_t PackScalars(absl::Span<const ScalarCell> cells, char* out, uint32_t* rows) {
  size_t count = 0;
  for (uint32_t row = 0; row < cells.size(); ++row) {
    const ScalarCell cell = cells[row];
    reinterpret_cast<Element*>(out)[count] = ValueIn<Element>(cell);
    rows[count] = row;
    count += cell.present() ? 1 : 0;
  }
  return count;
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_SCALAR_KERNELS_INL_H_

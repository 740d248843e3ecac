#include "core/decode/kernels.h"

#include <cstring>
#include <utility>

// Highway includes this file again for each SIMD target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/decode/kernels.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "core/decode/plain_entries-inl.h"
#include "core/decode/varint_run-inl.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {
namespace {

using wire::Byte;
using wire::Load;

constexpr uint32_t TagOf(ListKind kind) {
  return wire::Tag(static_cast<uint32_t>(kind), wire::kBytes);
}

// A short Feature with one run or one string is: the list's tag and length, the
// value's tag and length, and the value. Its size predicts all four header bytes.
constexpr size_t kScalarHeaderBytes = 4;

constexpr uint32_t kHeaderStep = 1 << 8 | 1 << 24;  // Both lengths grow with the size.

constexpr uint32_t HeaderAtSizeZero(ListKind kind) {
  return TagOf(kind) - (2 << 8) + (wire::kField1 << 16) - (4 << 24);
}

HWY_INLINE bool HasScalarHeader(const Cell& cell, ListKind kind) {
  return Load<uint32_t>(cell.data) ==
         HeaderAtSizeZero(kind) + static_cast<uint32_t>(cell.size) * kHeaderStep;
}

// Reads a length of up to 4 bytes, with no branch between one byte and two. A
// longer one reads as too long for any record.
HWY_INLINE size_t ReadLength(const char*& p) {
  const uint64_t word = Load<uint32_t>(p);
  if (HWY_LIKELY((word & 0x8080) != 0x8080)) {
    const uint64_t more = word >> 7 & 1;
    p += 1 + more;
    return (word & 0x7F) | (word >> 1 & 0x3F80 & -more);
  }
  const uint64_t stops = ~word & 0x80808080;
  if (stops == 0) return kTooLong;
  p += LowestBit(stops) / 8 + 1;
  return Pack56(word & (stops ^ (stops - 1)));
}

// Moves `p` into the field that starts there. False unless that has this tag and
// runs exactly to `end`.
HWY_INLINE bool EnterOnlyField(const char*& p, const char* end, uint32_t tag) {
  if (Byte(p++) != tag) return false;
  const size_t size = ReadLength(p);
  return static_cast<size_t>(end - p) == size;
}

// A codec decodes one kind of list.
//   Scalar: sets `value` to anything, and says if that is the cell's one value.
//   List: decodes a list's body into [out, limit); returns the end, or null.

struct Int64Codec {
  using Element = int64_t;
  static constexpr ListKind kKind = ListKind::kInt64;
  static constexpr size_t kMinEncodedBytes = 1;

  static HWY_INLINE bool Scalar(const Cell& cell, int64_t& value) {
    const char* p = cell.data + kScalarHeaderBytes;
    const uint64_t stops = ~Load<uint64_t>(p) & kContinuationBits;
    size_t size = 0;
    if (HWY_LIKELY(stops != 0)) {
      value = VarintAt<false>(p);
      size = hwy::Num0BitsBelowLS1Bit_Nonzero64(stops) / 8 + 1;
    } else {
      if ((Byte(p + 8) & Byte(p + 9)) >= 0x80) return false;
      value = VarintAt<true>(p);
      size = 9 + (Byte(p + 8) >> 7);
    }
    return (cell.size == kScalarHeaderBytes + size) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE int64_t* List(const char* p, const char* end, int64_t* out,
                                  const int64_t* limit) {
    if (p == end) return out;
    return EnterOnlyField(p, end, wire::kField1) ? DecodeVarintRun(p, end, out, limit) : nullptr;
  }
};

// Floats move as bits, which keeps every NaN as it is.
struct FloatCodec {
  using Element = uint32_t;
  static constexpr ListKind kKind = ListKind::kFloat;
  static constexpr size_t kMinEncodedBytes = sizeof(float);
  static constexpr size_t kShortRunBytes = 32;

  static HWY_INLINE bool Scalar(const Cell& cell, uint32_t& value) {
    value = Load<uint32_t>(cell.data + kScalarHeaderBytes);
    return (cell.size == kScalarHeaderBytes + sizeof(float)) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE uint32_t* List(const char* p, const char* end, uint32_t* out,
                                   const uint32_t* limit) {
    if (p == end) return out;
    if (!EnterOnlyField(p, end, wire::kField1)) return nullptr;
    const auto size = static_cast<size_t>(end - p);
    const size_t room = static_cast<size_t>(limit - out) * sizeof(float);
    if (size % sizeof(float) != 0 || size > room) return nullptr;
    if (size <= kShortRunBytes && room >= kShortRunBytes) {
      std::memcpy(out, p, kShortRunBytes);  // A constant size, so no call.
    } else {
      std::memcpy(out, p, size);
    }
    return out + size / sizeof(float);
  }
};

struct BytesCodec {
  using Element = StringRef;
  static constexpr ListKind kKind = ListKind::kBytes;
  static constexpr size_t kMinEncodedBytes = 2;

  static HWY_INLINE bool Scalar(const Cell& cell, StringRef& value) {
    value = {cell.data + kScalarHeaderBytes, cell.size - kScalarHeaderBytes};
    return (value.size + 2 < 0x80) & (value.size < 0x80) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE StringRef* List(const char* p, const char* end, StringRef* out,
                                    const StringRef* limit) {
    while (p != end) {
      if (HWY_UNLIKELY(Byte(p++) != wire::kField1 || out == limit)) return nullptr;
      const size_t size = ReadShortLength(p);
      if (HWY_UNLIKELY(static_cast<ptrdiff_t>(size) > end - p)) return nullptr;
      *out++ = {p, size};
      p += size;
    }
    return out;
  }
};

template <typename Codec, typename Element>
HWY_INLINE Element* DecodeCell(const Cell& cell, Element* out, const Element* limit) {
  if (HWY_UNLIKELY(cell.size >= Cell::kInParts)) return nullptr;
  const char* p = cell.data;
  const char* end = p + cell.size;
  return EnterOnlyField(p, end, TagOf(Codec::kKind)) ? Codec::List(p, end, out, limit) : nullptr;
}

// Arithmetic, since whether a feature is present cannot be predicted.
template <typename T>
HWY_INLINE T Choose(bool first, T a, T b) {
  return b ^ ((a ^ b) & -static_cast<T>(first));
}

HWY_INLINE StringRef Choose(bool first, StringRef a, StringRef b) {
  return {first ? a.data : b.data, Choose(first, a.size, b.size)};
}

template <typename Codec, bool kHasDefault>
HWY_INLINE size_t DecodeScalars(ExactTask& task, size_t unit) {
  using Element = typename Codec::Element;
  const CellRun cells = task.cells;
  uint32_t* const tally = task.tally;
  auto* const out = reinterpret_cast<Element*>(task.out);
  Element fill{};
  if constexpr (kHasDefault) fill = Load<Element>(task.scalar_default);
  size_t missing = 0;
#if EXPARSE_TARGET_IS_AVX2
  if constexpr (Codec::kKind == ListKind::kInt64) {
    for (; unit + 4 <= cells.count; unit += 4) {
      const int absent =
          avx2::DecodeScalars(&cells[unit], cells.stride, HeaderAtSizeZero(Codec::kKind),
                              kHeaderStep, kHasDefault ? &fill : nullptr, out + unit, tally + unit);
      if (absent < 0) break;
      missing += hwy::PopCount(static_cast<uint64_t>(absent));
    }
  }
#endif
  for (const Cell* next = &cells[unit]; unit < cells.count; ++unit, next += cells.stride) {
    const Cell cell = *next;
    Element value{};
    const bool present = Codec::Scalar(cell, value);
    if constexpr (kHasDefault) {
      const bool absent = cell.size == 0;
      if (HWY_UNLIKELY(present == absent)) break;
      value = Choose(present, value, fill);
      missing += absent;
    } else if (HWY_UNLIKELY(!present)) {
      break;
    }
    out[unit] = value;
    tally[unit] += present;
  }
  task.missing += missing;
  return unit;
}

// True if none of the `count` floats at `p` is a NaN or an infinity. With kCopy it copies
// them to `out` as well, and the check hides in the time that the copy waits on memory.
template <bool kCopy>
HWY_INLINE bool CheckFloats(const char* p, size_t count, char* out) {
  constexpr int32_t kExponent = 0x7F800000;  // All ones in those.
  const size_t size = count * sizeof(float);
  size_t at = 0;
  bool finite = true;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int32_t> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  auto greatest = hn::Zero(d);
#pragma GCC unroll 4
  for (; at + hn::Lanes(d8) <= size; at += hn::Lanes(d8)) {
    const auto bytes = hn::LoadU(d8, reinterpret_cast<const uint8_t*>(p + at));
    if constexpr (kCopy) hn::StoreU(bytes, d8, reinterpret_cast<uint8_t*>(out + at));
    greatest = hn::Max(greatest, hn::And(hn::BitCast(d, bytes), hn::Set(d, kExponent)));
  }
  finite = hn::AllTrue(d, hn::Lt(greatest, hn::Set(d, kExponent)));
#endif
  for (; at < size; at += sizeof(float)) {
    if constexpr (kCopy) std::memcpy(out + at, p + at, sizeof(float));
    finite &= (Load<int32_t>(p + at) & kExponent) != kExponent;
  }
  return finite;
}

size_t DecodeFloatVectors(ExactTask& task, size_t unit) {
  const CellRun cells = task.cells;
  const size_t count = task.count;
  const size_t size = count * sizeof(float);
  const size_t first = unit;
  char* out = task.out + unit * size;
  // A short vector's whole header is known, and one copy of constant size moves it.
  constexpr size_t kShort = FloatCodec::kShortRunBytes;
  for (; size <= kShort && unit * size + kShort <= cells.count * size; ++unit, out += size) {
    if (cells[unit].size != kScalarHeaderBytes + size ||
        !HasScalarHeader(cells[unit], ListKind::kFloat))
      break;
    std::memcpy(out, cells[unit].data + kScalarHeaderBytes, kShort);
  }
  for (; unit < cells.count && cells[unit].size < Cell::kInParts; ++unit, out += size) {
    const char* p = cells[unit].data;
    const char* end = p + cells[unit].size;
    if (!EnterOnlyField(p, end, TagOf(ListKind::kFloat)) ||
        !EnterOnlyField(p, end, wire::kField1) || static_cast<size_t>(end - p) != size) {
      break;
    }
    task.known_finite += CheckFloats<true>(p, count, out) ? 1 : 0;
  }
  for (size_t i = first; i < unit; ++i) task.tally[i] += static_cast<uint32_t>(count);
  return unit;
}

template <typename Codec>
HWY_NOINLINE size_t DecodeVectors(ExactTask& task, size_t unit, size_t end_unit) {
  using Element = typename Codec::Element;
  const CellRun cells = task.cells;
  const size_t count = task.count;
  auto* const out = reinterpret_cast<Element*>(task.out);
  for (; unit < end_unit; ++unit) {
    Element* row = out + unit * count;
    if (DecodeCell<Codec>(cells[unit], row, out + cells.count * count) != row + count) break;
    task.tally[unit] += static_cast<uint32_t>(count);
  }
  return unit;
}

template <typename Codec>
HWY_NOINLINE size_t DecodeManyExact(ExactTask& task, size_t unit) {
  const size_t units = task.cells.count;
  if (task.count > 1) {
    return Codec::kKind == ListKind::kFloat ? DecodeFloatVectors(task, unit)
                                            : DecodeVectors<Codec>(task, unit, units);
  }
  for (;; ++unit) {
    unit = task.scalar_default != nullptr ? DecodeScalars<Codec, true>(task, unit)
                                          : DecodeScalars<Codec, false>(task, unit);
    // A long string is a plain scalar too.
    if (unit == units || DecodeVectors<Codec>(task, unit, unit + 1) == unit) return unit;
  }
}

template <typename Codec>
size_t DecodeExact(ExactTask& task, size_t unit) {
  // A batch of one should not pay for setting up loops.
  typename Codec::Element value{};
  if (task.cells.count == 1 && task.count == 1 && Codec::Scalar(task.cells[0], value)) {
    std::memcpy(task.out, &value, sizeof(value));
    ++task.tally[0];
    return 1;
  }
  return DecodeManyExact<Codec>(task, unit);
}

template <typename Codec>
HWY_NOINLINE size_t DecodeCells(VariableTask& task, size_t unit, size_t end_unit) {
  using Element = typename Codec::Element;
  const CellRun cells = task.cells;
  Buffer& values = *task.values;
  for (size_t wanted = kWindow; values.Reserve(wanted * sizeof(Element), *task.allowance);) {
    auto* const first = reinterpret_cast<Element*>(values.data());
    const Element* const limit = first + values.capacity() / sizeof(Element);
    auto* out = reinterpret_cast<Element*>(values.end());
    size_t empty = 0;
    for (; unit < end_unit; ++unit) {
      if (cells[unit].size == 0) {
        ++task.missing;
      } else {
        Element* end = DecodeCell<Codec>(cells[unit], out, limit);
        if (HWY_UNLIKELY(end == nullptr)) break;
        empty += end == out;
        task.tally[unit] += static_cast<uint32_t>(end - out);
        out = end;
      }
      task.ends[unit] = out - first;
    }
    task.empty += empty;
    values.Resize(static_cast<size_t>(out - first) * sizeof(Element));
    // Try the cell again with twice the room, unless room was not the trouble.
    const auto room = static_cast<size_t>(limit - out);
    if (unit == end_unit || cells[unit].size >= Cell::kInParts ||
        room >= cells[unit].size / Codec::kMinEncodedBytes) {
      break;
    }
    wanted = 2 * room;
  }
  return unit;
}

template <typename Codec>
size_t DecodeVariable(VariableTask& task, size_t unit) {
  return DecodeCells<Codec>(task, unit, task.cells.count);
}

// Decoding short lists one by one costs several mispredicted branches each. So this
// copies their runs end to end, decodes those as one, and then counts each list's
// values. It takes cells from `unit` on while they fit, and returns where it stopped.
HWY_INLINE size_t DecodeGathered(VariableTask& task, size_t unit) {
  constexpr size_t kMaxBytes = 8192;
  constexpr size_t kCopyBytes = 128;
  constexpr size_t kMaxShortRun = 0x7F - 2;
  constexpr uint16_t kEmptyList = TagOf(ListKind::kInt64);
  static_assert(kScalarHeaderBytes + kCopyBytes <= kSlack);
  alignas(kWindow) char runs[kMaxBytes + kCopyBytes + kSlack];

  const CellRun cells = task.cells;
  int64_t* const ends = task.ends;  // In bytes of `runs`, at first.
  const size_t first = unit;
  size_t bytes = 0;
  size_t missing = 0;
  size_t without_values = 0;
  for (; unit < cells.count && bytes <= kMaxBytes - kCopyBytes; ++unit) {
    const Cell cell = cells[unit];
    const char* run = cell.data + kScalarHeaderBytes;
    size_t size = cell.size - kScalarHeaderBytes;
    const bool is_short = (size - 1 < kMaxShortRun) & HasScalarHeader(cell, ListKind::kInt64);
    const bool is_blank =
        (cell.size == 0) | ((cell.size == 2) & (Load<uint16_t>(cell.data) == kEmptyList));
    if (HWY_LIKELY(is_short != is_blank)) {
      size = Choose(is_short, size, size_t{0});
      if (HWY_UNLIKELY(is_short & (Byte(run + size - 1) >= 0x80))) break;
      const hn::CappedTag<uint8_t, kCopyBytes> d;
      for (size_t at = 0; at < kCopyBytes; at += hn::Lanes(d)) {
        hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(run + at)), d,
                   reinterpret_cast<uint8_t*>(runs + bytes + at));
      }
    } else {
      if (cell.size > kMaxBytes - bytes) break;
      const char* end = cell.data + cell.size;
      run = cell.data;
      if (!EnterOnlyField(run, end, TagOf(ListKind::kInt64)) ||
          !EnterOnlyField(run, end, wire::kField1) || run == end || Byte(end - 1) >= 0x80) {
        break;
      }
      size = static_cast<size_t>(end - run);
      std::memcpy(runs + bytes, run, size);
    }
    missing += cell.size == 0;
    without_values += is_blank;
    bytes += size;
    ends[unit] = static_cast<int64_t>(bytes);
  }
  std::memset(runs + bytes, 0, kWindow + wire::kMaxVarintBytes);

  // For each window: which bytes end a value, and how many values end before it.
  uint64_t stops[kMaxBytes / kWindow + 1];
  size_t before[kMaxBytes / kWindow + 1];
  for (size_t window = 0, count = 0; window <= bytes / kWindow; ++window) {
    stops[window] = ~ContinuationMask(runs + window * kWindow);
    before[window] = count;
    count += hwy::PopCount(stops[window]);
  }
  const auto values_before = [&](size_t byte) {
    return before[byte / kWindow] +
           hwy::PopCount(stops[byte / kWindow] & ((uint64_t{1} << byte % kWindow) - 1));
  };

  Buffer& values = *task.values;
  const size_t total = values_before(bytes);
  if (!values.Reserve((total + kWindow) * sizeof(int64_t), *task.allowance)) return first;
  auto* const out = reinterpret_cast<int64_t*>(values.end());
  if (DecodeVarintRun(runs, runs + bytes, out, out + total + kWindow) == nullptr) return first;

  const size_t start = values.size() / sizeof(int64_t);
  values.Resize((start + total) * sizeof(int64_t));
  uint32_t* const tally = task.tally;
  for (size_t i = first, previous = 0; i < unit; ++i) {
    const size_t end = values_before(static_cast<size_t>(ends[i]));
    tally[i] += static_cast<uint32_t>(end - std::exchange(previous, end));
    ends[i] = static_cast<int64_t>(start + end);
  }
  task.missing += missing;
  task.empty += without_values - missing;
  return unit;
}

size_t DecodeVariableInts(VariableTask& task, size_t unit) {
  constexpr size_t kMinCellsToGather = 4;
  const size_t units = task.cells.count;
  while (unit < units) {
    const size_t first = unit;
    if (units - unit >= kMinCellsToGather) unit = DecodeGathered(task, unit);
    if (unit > first) continue;
    unit = DecodeCells<Int64Codec>(task, unit, unit + 1);
    if (unit == first) break;
  }
  return unit;
}

bool AllFinite(const float* values, size_t count) {
  return CheckFloats<false>(reinterpret_cast<const char*>(values), count, nullptr);
}

constexpr Kernels kKernels = {
    {ScanPlainEntries<false>, ScanPlainEntries<true>},
    SplitPlainSteps,
    {nullptr, DecodeExact<BytesCodec>, DecodeExact<FloatCodec>, DecodeExact<Int64Codec>},
    {nullptr, DecodeVariable<BytesCodec>, DecodeVariable<FloatCodec>, DecodeVariableInts},
    AllFinite};

const Kernels* TargetKernels() { return &kKernels; }

}  // namespace
}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace exparse {

HWY_EXPORT(TargetKernels);

const Kernels& ChooseKernels() { return *HWY_DYNAMIC_DISPATCH(TargetKernels)(); }

}  // namespace exparse
#endif

// The kernels for columns of varying length. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_VARIABLE_KERNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_VARIABLE_KERNELS_INL_H_
#undef EXPARSE_CORE_DECODE_VARIABLE_KERNELS_INL_H_
#else
#define EXPARSE_CORE_DECODE_VARIABLE_KERNELS_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "core/decode/codecs-inl.h"
#include "core/decode/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

template <typename Codec>
HWY_NOINLINE size_t DecodeCells(VariableTask& task, size_t unit, size_t end_unit) {
  using Element = typename Codec::Element;
  const absl::Span<const Cell> cells = task.cells;
  Buffer& values = *task.values;
  for (size_t wanted = kWindow;
       values.Reserve(wanted * sizeof(Element), task.meter->allowance());) {
    auto* const first = reinterpret_cast<Element*>(values.data());
    const Element* const limit = first + values.capacity() / sizeof(Element);
    auto* out = reinterpret_cast<Element*>(values.end());
    size_t empty = 0;
    for (; unit < end_unit; ++unit) {
      PrefetchCell(cells[HWY_MIN(unit + 2, cells.size() - 1)]);
      if (cells[unit].size == 0) {
        ++task.missing;
      } else {
        Element* end = DecodeCell<Codec>(cells[unit], out, limit, *task.meter);
        if (HWY_UNLIKELY(end == nullptr)) break;
        empty += end == out;
        out = end;
      }
      task.ends[unit] = out - first;
    }
    task.empty += empty;
    values.Resize(static_cast<size_t>(out - first) * sizeof(Element));
    // Try the cell again with twice the room, unless room was not the trouble.
    const auto room = static_cast<size_t>(limit - out);
    if (unit == end_unit || !task.may_grow || cells[unit].size >= Cell::kInParts ||
        room >= cells[unit].size / Codec::kMinEncodedBytes) {
      break;
    }
    wanted = 2 * room;
  }
  return unit;
}

template <typename Codec>
size_t DecodeVariable(VariableTask& task, size_t unit) {
  return DecodeCells<Codec>(task, unit, task.cells.size());
}

// What a plain int64 Feature of some small size must look like.
struct ShortList {
  uint64_t header = 1;  // Matches nothing in no bits.
  uint8_t header_bits = 0;
  uint8_t run_offset = 0;
  uint16_t run_bytes = 0;
  uint16_t last_byte = 0;  // Its offset. That byte must end a varint.
  uint8_t missing = 0;
  uint8_t empty = 0;
};

// By size, so that no branch asks how many bytes a length takes. The last stands for all longer.
inline constexpr auto kShortLists = [] {
  std::array<ShortList, 512> lists{};
  lists[0] = {.header = 0, .missing = 1};
  lists[2] = {.header = TagOf(ListKind::kInt64), .header_bits = 16, .empty = 1};
  for (uint16_t run_bytes = 1;; ++run_bytes) {
    uint64_t header = 0;
    size_t size = run_bytes;
    for (const uint32_t tag : {wire::kField1, TagOf(ListKind::kInt64)}) {
      header = size < 0x80 ? header << 16 | size << 8 | tag
                           : header << 24 | size >> 7 << 16 | (size % 0x80 + 0x80) << 8 | tag;
      size += size < 0x80 ? 2 : 3;
    }
    if (size + 1 >= lists.size()) return lists;
    const auto offset = static_cast<uint8_t>(size - run_bytes);
    lists[size] = {header, static_cast<uint8_t>(8 * offset), offset, run_bytes,
                   static_cast<uint16_t>(size - 1)};
  }
}();

// Copies `size` bytes that have slack after them, and may write kWindow more. Up to kBytes take no
// branch: the pieces past the end all fall on the end.
template <size_t kBytes>
HWY_INLINE void CopyRun(const char* from, size_t size, char* to) {
  constexpr size_t kPiece = HWY_MIN(kBytes, kWindow);
  const hn::CappedTag<uint8_t, kPiece> d;
  size_t done = 0;
  do {
    for (size_t piece = 0; piece < kBytes; piece += kPiece) {
      const size_t start = piece == 0 ? done : HWY_MIN(done + piece, size);
      for (size_t at = 0; at < kPiece; at += hn::Lanes(d)) {
        hn::StoreU(hn::LoadU(d, reinterpret_cast<const uint8_t*>(from + start + at)), d,
                   reinterpret_cast<uint8_t*>(to + start + at));
      }
    }
    done += kBytes;
  } while (HWY_UNLIKELY(done < size));
}

// Decoding short lists one by one costs several mispredicted branches each. So this
// copies their runs end to end, decodes those as one, and then counts each list's
// values. It takes cells from `unit` on while they fit, and returns where it stopped.
// Nearly every run should have at most kCopyBytes.
template <size_t kCopyBytes>
HWY_NOINLINE size_t DecodeGathered(VariableTask& task, size_t unit) {
  constexpr size_t kMaxBytes = 8192;
  alignas(kWindow) char runs[kMaxBytes + kSlack];

  const absl::Span<const Cell> cells = task.cells;
  int64_t* const ends = task.ends;  // In bytes of `runs`, at first.
  const size_t first = unit;
  size_t bytes = 0;
  uint8_t missing = 0;
  uint8_t empty = 0;
  const size_t end_unit = HWY_MIN(cells.size(), unit + UINT8_MAX);
  for (; unit < end_unit && bytes <= kMaxBytes - kShortLists.size(); ++unit) {
    const Cell cell = cells[unit];
    const ShortList& list = kShortLists[HWY_MIN(cell.size, kShortLists.size() - 1)];
    const char* run = cell.data + list.run_offset;
    size_t size = list.run_bytes;
    const uint64_t header = Load<uint64_t>(cell.data) & ((uint64_t{1} << list.header_bits) - 1);
    if (HWY_LIKELY(header == list.header)) {
      if (HWY_UNLIKELY(Byte(cell.data + list.last_byte) >= 0x80)) break;
      missing += list.missing;
      empty += list.empty;
    } else {
      if (cell.size > kMaxBytes - bytes) break;
      const char* end = cell.data + cell.size;
      run = cell.data;
      if (!EnterOnlyField(run, end, TagOf(ListKind::kInt64)) ||
          !EnterOnlyField(run, end, wire::kField1) || run == end || Byte(end - 1) >= 0x80) {
        break;
      }
      size = static_cast<size_t>(end - run);
    }
    CopyRun<kCopyBytes>(run, size, runs + bytes);
    bytes += size;
    ends[unit] = static_cast<int64_t>(bytes);
  }
  std::memset(runs + bytes, 0, 2 * kWindow);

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
  if (!values.Reserve((total + kWindow) * sizeof(int64_t), task.meter->allowance())) return first;
  auto* const out = reinterpret_cast<int64_t*>(values.end());
  if (DecodeVarintRun(runs, runs + bytes, out, out + total + kWindow) == nullptr) return first;

  const size_t start = values.size() / sizeof(int64_t);
  values.Resize((start + total) * sizeof(int64_t));
  for (size_t i = first; i < unit; ++i)
    ends[i] = static_cast<int64_t>(start + values_before(static_cast<size_t>(ends[i])));
  task.missing += missing;
  task.empty += empty;
  return unit;
}

inline size_t DecodeVariableInts(VariableTask& task, size_t unit) {
  constexpr size_t kMinCellsToGather = 4;
  const size_t units = task.cells.size();
  if (units - unit < kMinCellsToGather) return DecodeVariable<Int64Codec>(task, unit);
  // A few cells tell how long the lists tend to be.
  constexpr size_t kSamples = 8;
  size_t sampled = 0;
  for (size_t i = 0; i < kSamples; ++i) sampled += task.cells[HWY_MIN(unit + i, units - 1)].bytes();
  const size_t usual = sampled / kSamples;
  const auto gather = usual < 16   ? DecodeGathered<32>
                      : usual < 44 ? DecodeGathered<128>
                                   : DecodeGathered<256>;
  while (unit < units) {
    const size_t first = unit;
    if (units - unit >= kMinCellsToGather) unit = gather(task, unit);
    if (unit > first) continue;
    unit = DecodeCells<Int64Codec>(task, unit, unit + 1);
    if (unit == first) break;
  }
  return unit;
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_VARIABLE_KERNELS_INL_H_

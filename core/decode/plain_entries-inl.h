// The fast path of the first pass. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_PLAIN_ENTRIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_PLAIN_ENTRIES_INL_H_
#undef EXPARSE_CORE_DECODE_PLAIN_ENTRIES_INL_H_
#else
#define EXPARSE_CORE_DECODE_PLAIN_ENTRIES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>

#include "core/decode/cell.h"
#include "core/decode/kernels.h"
#include "core/decode/key_table.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// What ReadShortLength gives for a length that it cannot read. It fits no record.
inline constexpr size_t kTooLong = size_t{1} << 40;

// Hides where a value came from. Once a check has shown two values to be equal, a compiler
// may use either, and so make the next address wait on the one that takes longer to load.
template <typename T>
HWY_INLINE T Opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

HWY_INLINE void PrefetchAhead(const char* p, uintptr_t ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(p) + ahead));
}

// Reads a length of up to 4 bytes. It branches, for when the next address waits on it.
HWY_INLINE size_t ReadShortLength(const char*& p) {
  size_t length = 0;
  for (int i = 0; i < 4; ++i) {
    const size_t byte = wire::Byte(p++);
    length |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) return length;
  }
  return kTooLong;
}

// True if the `size` bytes at `key` equal those of the zero-padded `known`.
HWY_INLINE bool SameKey(const char* key, const char* known, size_t size) {
  static constexpr auto kOnesThenZeros = [] {
    std::array<uint8_t, KeyTable::kMaxProbeSize + KeyTable::kKeyBlock> bytes{};
    for (size_t i = 0; i < KeyTable::kMaxProbeSize; ++i) bytes[i] = 0xFF;
    return bytes;
  }();
  const hn::CappedTag<uint8_t, KeyTable::kKeyBlock> d;
  const uint8_t* mask = kOnesThenZeros.data() + KeyTable::kMaxProbeSize - size;
  size_t at = 0;
  do {
    const auto bytes =
        hn::And(hn::LoadU(d, reinterpret_cast<const uint8_t*>(key + at)), hn::LoadU(d, mask + at));
    if (!hn::AllTrue(d, hn::Eq(bytes, hn::LoadU(d, reinterpret_cast<const uint8_t*>(known + at)))))
      return false;
    at += hn::Lanes(d);
  } while (HWY_UNLIKELY(at < size));
  return true;
}

// A plain entry is: tag, length, tag, key length, key, tag, value length, value. The
// loop's only serial dependency is from one entry's length to the next entry, so the
// key lookups overlap.
template <bool kTwoWindows>
const char* ScanPlainEntries(const KeyTable& keys, const char* p, const char* end, Cell* row,
                             uint64_t& entries, uintptr_t ahead) {
  using wire::Byte;
  // The first four bytes, when both lengths take one byte.
  constexpr uint32_t kShortMask = 0x80FF80FF;
  constexpr uint32_t kShort = wire::kField1 | wire::kField1 << 16;
  constexpr size_t kShortOverhead = 4;
  static_assert(kSlack >= 4 + KeyTable::kMaxProbeSize + 2, "a header is read before it is checked");

  const KeyTable::Probe probe(keys);
  uint64_t count = 0;
  for (; p < end; ++count) {
    PrefetchAhead(p, ahead);
    const char* key = p + 4;
    size_t key_size = Byte(p + 3);
    Cell value;
    if (HWY_LIKELY((wire::Load<uint32_t>(p) & kShortMask) == kShort)) {
      const size_t size = Byte(p + 1);
      const char* next = Opaque(Opaque(p + 2) + size);
      value = {key + key_size + 2, size - key_size - kShortOverhead};
      if (HWY_UNLIKELY(wire::Load<uint16_t>(key + key_size) != (value.size << 8 | wire::kField2) ||
                       next > end))
        break;
      p = next;
    } else {
      const char* q = p + 1;
      const size_t size = ReadShortLength(q);
      if (Byte(p) != wire::kField1 || static_cast<ptrdiff_t>(size) > end - q) break;
      const char* next = Opaque(q + size);
      key = q + 2;
      key_size = Byte(q + 1);
      if (Byte(q) != wire::kField1 || key_size > KeyTable::kMaxProbeSize) break;
      q = key + key_size;
      if (Byte(q++) != wire::kField2) break;
      value.size = ReadShortLength(q);
      value.data = q;
      if (static_cast<size_t>(next - q) != value.size) break;
      p = next;
    }
    const KeyTable::Entry* entry = probe.Candidate<kTwoWindows>(key, key_size);
    if (entry == nullptr) continue;
    if (HWY_LIKELY(entry->size == key_size && SameKey(key, entry->key(), key_size))) {
      row[entry->slot] = value;
    } else if (HWY_UNLIKELY(entry->crowded)) {
      row[keys.Find({key, key_size})] = value;
    }
  }
  entries += count;
  return p;
}

inline const char* SplitPlainSteps(const char* p, const char* end, Cell* steps, size_t capacity,
                                   size_t& count, uintptr_t ahead) {
  Cell* out = steps + count;
  const Cell* const limit = steps + capacity;
  constexpr uint32_t kShortMask = 0x80FF;  // The tag, and that the length takes one byte.
  // Steps often all have one size, and then the next address waits on no load. The division
  // spares most other lists a mispredicted exit from this loop.
  const uint32_t header = wire::Load<uint16_t>(p);
  const uint32_t stride = 2 + (header >> 8);
  const auto bytes = static_cast<uint32_t>(end - p);
  if ((header & kShortMask) == wire::kField1 && bytes % stride == 0) {
    const Cell* const last = out + HWY_MIN(size_t{bytes / stride}, capacity - count);
    for (; out != last && wire::Load<uint16_t>(p) == header; p += stride) {
      PrefetchAhead(p, ahead);
      *out++ = {p + 2, stride - 2};
    }
  }
  while (out != limit && p != end) {
    PrefetchAhead(p, ahead);
    const char* body = Opaque(p + 2);
    size_t size = wire::Byte(p + 1);
    if (HWY_UNLIKELY((wire::Load<uint16_t>(p) & kShortMask) != wire::kField1)) {
      if (wire::Byte(p) != wire::kField1) break;
      body = p + 1;
      size = ReadShortLength(body);
    }
    if (HWY_UNLIKELY(static_cast<ptrdiff_t>(size) > end - body)) break;
    *out++ = {body, size};
    p = body + size;
  }
  count = static_cast<size_t>(out - steps);
  return p;
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_PLAIN_ENTRIES_INL_H_

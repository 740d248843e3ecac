// The fast path of the first pass. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_SCAN_PLAIN_ENTRIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_SCAN_PLAIN_ENTRIES_INL_H_
#undef EXPARSE_CORE_SCAN_PLAIN_ENTRIES_INL_H_
#else
#define EXPARSE_CORE_SCAN_PLAIN_ENTRIES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>

#include "core/decode/cell.h"
#include "core/decode/kernels.h"
#include "core/scan/cell_table.h"
#include "core/scan/key_counter.h"
#include "core/scan/key_table.h"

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

// Reads a length with no branch between one byte and two. A longer one gives at least
// kLeastOfThreeBytes, which is not its value.
inline constexpr size_t kLeastOfThreeBytes = 1 << 14;
HWY_INLINE size_t ReadUpToTwoBytes(const char*& p) {
  const int64_t low = wire::Load<int8_t>(p);
  const size_t high = wire::Byte(p + 1);
  const int64_t more = low >> 7;  // All ones, or none.
  p += 1 - more;
  // With more to come, `low` is 0x80 short of its seven bits.
  return low + ((high + 1) << 7 & more);
}

// The same for a length of up to 4 bytes.
HWY_INLINE size_t ReadLength(const char*& p) {
  const char* const start = p;
  const size_t length = ReadUpToTwoBytes(p);
  return HWY_LIKELY(length < kLeastOfThreeBytes) ? length : ReadShortLength(p = start);
}

// The first byte of the length of the field that follows the `size` bytes at `body`. The load does
// the addition, which takes a cycle out of the chain from one field to the next.
HWY_INLINE size_t LengthAfter(const char* body, size_t size) {
  return wire::Byte(Opaque(body + 1) + size);
}

// Calls add(body, size) for each field 1 from `p` on, while has_room(). Returns where it stopped.
// The steps of a FeatureList and the strings of a BytesList are both such fields.
template <typename HasRoom, typename Add>
HWY_INLINE const char* SplitFields(const char* p, const char* end, HasRoom has_room, Add add) {
  for (size_t size = wire::Byte(p + 1); p != end && has_room();) {
    const char* body = p + 2;
    if (HWY_UNLIKELY(wire::Byte(p) != wire::kField1)) break;
    if (HWY_UNLIKELY(size >= 0x80)) size = ReadShortLength(--body);
    if (HWY_UNLIKELY(static_cast<ptrdiff_t>(size) > end - body)) break;
    add(body, size);
    p = body + size;
    size = LengthAfter(body, size);
  }
  return p;
}

// True if the `size` bytes at `key`, and the length before them, are the entry's.
HWY_INLINE bool SameKey(const char* key, size_t size, const KeyTable::Entry& entry) {
  const hn::CappedTag<uint8_t, KeyTable::kKeyBlock> d;
  const auto differ_from = [&](size_t at) HWY_ATTR {
    const auto same =
        hn::Eq(hn::LoadU(d, reinterpret_cast<const uint8_t*>(key - 1 + at)),
               hn::LoadU(d, reinterpret_cast<const uint8_t*>(entry.encoded_key() + at)));
    uint64_t bits = 0;
    hn::StoreMaskBits(d, same, reinterpret_cast<uint8_t*>(&bits));
    return ~static_cast<uint32_t>(bits);
  };
  if constexpr (hn::MaxLanes(d) == KeyTable::kKeyBlock) {
    if (HWY_UNLIKELY((differ_from(0) & entry.key_mask) != 0)) return false;
    if (HWY_LIKELY(size < KeyTable::kKeyBlock)) return true;
  }
  for (size_t at = 0; at <= size; at += hn::Lanes(d)) {
    if ((differ_from(at) & ((uint32_t{2} << HWY_MIN(size - at, hn::Lanes(d) - 1)) - 1)) != 0)
      return false;
  }
  return true;
}

// Fills the newest row of a table. It holds each value back until the next one comes. A value's
// address takes a key lookup to learn, and later loads cannot finish while an earlier store has no
// address, so storing at once would keep the lookups from overlapping.
class RowWriter {
 public:
  // `idle` takes the store that has no value yet.
  HWY_INLINE RowWriter(ScanTask& task, ScalarCell& idle)
      : task_(task),
        row_(reinterpret_cast<char*>(task.table->scalar_row())),
        idle_(idle),
        scalar_cell_(&idle) {}

  // Takes the Feature at `feature`, if it has this form.
  HWY_INLINE bool TakeScalar([[maybe_unused]] const char* feature,
                             [[maybe_unused]] const ScalarForm& form,
                             [[maybe_unused]] const KeyTable::Entry& entry) {
#if HWY_TARGET == HWY_SCALAR
    return false;
#else
    const hn::Full128<uint8_t> d;
    const auto bytes = hn::LoadU(d, reinterpret_cast<const uint8_t*>(feature));
    if (HWY_UNLIKELY(!hn::AllTrue(d, hn::Eq(hn::And(bytes, hn::Load(d, form.mask.data())),
                                            hn::Load(d, form.expected.data())))))
      return false;
    const auto address =
        hn::BitCast(d, hn::Set(hn::Full128<uint64_t>(),
                               reinterpret_cast<uintptr_t>(feature + kScalarHeaderBytes)));
    const auto value = hn::OrAnd(hn::TableLookupBytesOr0(bytes, hn::Load(d, form.shuffle.data())),
                                 address, hn::Load(d, form.address_mask.data()));
    StoreScalar();
    scalar_ = value;
    scalar_cell_ = reinterpret_cast<ScalarCell*>(row_ + entry.scalar_offset);
    return true;
#endif
  }

  // As CellTable's.
  HWY_INLINE void Log(size_t slot, Cell cell) {
    LogCell();
    slot_ = slot;
    cell_ = cell;
  }
  HWY_INLINE void Put(size_t slot, Cell cell) {
    Flush();
    task_.table->Put(slot, cell);
  }

  HWY_INLINE void Flush() {
    StoreScalar();
    LogCell();
    scalar_ = hn::Zero(Bytes());
    scalar_cell_ = &idle_;
    slot_ = kNoSlot;
  }

 private:
  using Bytes = hn::CappedTag<uint8_t, sizeof(ScalarCell)>;
  static constexpr size_t kNoSlot = SIZE_MAX;

  HWY_INLINE void StoreScalar() {
    hn::Store(scalar_, Bytes(), reinterpret_cast<uint8_t*>(scalar_cell_));
  }
  HWY_INLINE void LogCell() {
    if (slot_ != kNoSlot) task_.table->Log(slot_, cell_);
  }

  ScanTask& task_;
  char* const row_;
  ScalarCell& idle_;
  hn::Vec<Bytes> scalar_ = hn::Zero(Bytes());
  ScalarCell* scalar_cell_;
  size_t slot_ = kNoSlot;
  Cell cell_;
};

// Puts one entry's value in the table, if its key is requested.
template <bool kTwoWindows, bool kCounting>
HWY_INLINE void TakeEntry(ScanTask& task, const KeyTable::Probe& probe, RowWriter& row,
                          std::string_view key, Cell value, bool is_short) {
  const size_t at = probe.Candidate<kTwoWindows>(key.data(), key.size());
  if (at == 0) {
    ++task.counts.unrequested;
    if constexpr (kCounting) task.counter->AddOther(key);
    return;
  }
  const KeyTable::Entry& entry = probe.EntryAt(at);
  if (HWY_LIKELY(SameKey(key.data(), key.size(), entry))) {
    if constexpr (kCounting) task.counter->AddRequested(entry.slot);
    const uint32_t tag = wire::Byte(value.data);
    if (HWY_LIKELY(entry.scalar_tag == tag) && HWY_LIKELY(is_short) &&
        HWY_LIKELY(row.TakeScalar(value.data, FormOf(ValueHeader(value.size), tag), entry))) {
      return;
    }
    return entry.scalar_tag == KeyTable::kNoTag ? row.Log(entry.slot, value)
                                                : row.Put(entry.slot, value);
  }
  if (!kCounting && HWY_LIKELY(!entry.crowded)) {
    ++task.counts.unrequested;
    return;
  }
  const KeyTable& keys = task.table->scope().keys;
  const size_t slot = entry.crowded ? keys.Find(key) : keys.size();
  if (slot < keys.size()) row.Put(slot, value);
  task.counts.unrequested += slot < keys.size() ? 0 : 1;
  if constexpr (kCounting)
    slot < keys.size() ? task.counter->AddRequested(slot) : task.counter->AddOther(key);
}

// A plain entry is: tag, length, tag, key length, key, tag, value length, value. The loop's only
// serial dependency is from one entry's length to the next entry, so the key lookups overlap.
//
// Where entries of one-byte and two-byte lengths mix, a branch between them is mispredicted often.
// With kMixed there is none, and the chain from one entry to the next is twice as long.
template <bool kTwoWindows, bool kMixed, bool kCounting = false>
const char* ScanPlainEntries(ScanTask& task, const char* p, const char* end) {
  using wire::Byte;
  // The first four bytes, when both lengths take one byte.
  constexpr uint32_t kShortMask = 0x80FF80FF;
  constexpr uint32_t kShort = wire::kField1 | wire::kField1 << 16;
  static_assert(kSlack >= 4 + KeyTable::kMaxProbeSize + 2, "a header is read before it is checked");

  const KeyTable::Probe probe(task.table->scope().keys);
  ScalarCell idle;
  RowWriter row(task, idle);
  uint64_t count = 0;
  uint64_t long_count = 0;
  // At the end, whatever the slack holds is no entry that fits.
  for (;; ++count) {
    if (!kMixed && HWY_LIKELY((wire::Load<uint32_t>(p) & kShortMask) == kShort)) {
      const size_t size = Byte(p + 1);
      const size_t key_size = Byte(p + 3);
      const char* const key = p + 4;
      const char* const next = Opaque(p + 2) + size;
      // One comparison checks the value's tag and its length, which the other two imply.
      const size_t value_size = size - key_size - 4;
      if (HWY_UNLIKELY(wire::Load<uint16_t>(key + key_size) != ValueHeader(value_size))) break;
      if (HWY_UNLIKELY(next > end)) break;
      p = next;
      TakeEntry<kTwoWindows, kCounting>(task, probe, row, {key, key_size},
                                        {key + key_size + 2, value_size}, true);
    } else {
      PrefetchAhead(p, task.ahead);  // Hardware follows the strides of short entries by itself.
      const char* q = p + 1;
      const size_t size = kMixed ? ReadLength(q) : ReadShortLength(q);
      if (HWY_UNLIKELY(Byte(p) != wire::kField1)) break;
      if (HWY_UNLIKELY(static_cast<ptrdiff_t>(size) > end - q)) break;
      const char* const next = Opaque(q + size);
      const char* const key = q + 2;
      const size_t key_size = Byte(q + 1);
      if (HWY_UNLIKELY((wire::Load<uint32_t>(q) & kShortMask & 0xFFFF) != wire::kField1)) break;
      q = key + key_size;
      if (HWY_UNLIKELY(Byte(q++) != wire::kField2)) break;
      const size_t value_size = kMixed ? ReadLength(q) : ReadShortLength(q);
      if (HWY_UNLIKELY(q + value_size != next)) break;
      (kMixed ? long_count : task.counts.long_entries) += size >= 0x80;
      p = next;
      TakeEntry<kTwoWindows, kCounting>(task, probe, row, {key, key_size}, {q, value_size},
                                        value_size < kFormsPerKind);
    }
  }
  row.Flush();
  task.counts.all += count;
  task.counts.long_entries += long_count;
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
  p = SplitFields(
      p, end, [&] { return out != limit; },
      [&](const char* body, size_t size) {
        PrefetchAhead(body, ahead);
        *out++ = {body, size};
      });
  count = static_cast<size_t>(out - steps);
  return p;
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_SCAN_PLAIN_ENTRIES_INL_H_

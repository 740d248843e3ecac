#include "core/decode/scanner.h"

#include <array>
#include <utility>

#include "absl/base/optimization.h"

namespace exparse {
namespace {

using wire::Byte;
using wire::kField1;
using wire::kField2;
using wire::Load;

// A plain entry is: tag, length, tag, key length, key, tag, value length, value.
// Its first four bytes, when both lengths take one byte:
constexpr uint32_t kShortEntryMask = 0x80FF80FF;
constexpr uint32_t kShortEntry = kField1 | kField1 << 16;
// Such an entry has two bytes of header before its key and two after.
constexpr size_t kShortEntryOverhead = 4;

// Reads a length of up to 4 bytes, relying on slack. A longer one reads as too
// long for any record.
inline size_t ReadLength(const char*& p) {
  size_t length = 0;
  for (int i = 0; i < 4; ++i) {
    const size_t byte = Byte(p++);
    length |= (byte & 0x7F) << (7 * i);
    if (byte < 0x80) return length;
  }
  return size_t{1} << 40;
}

// The loop's only serial dependency is from one entry's length to the next
// entry. The key lookups hang off that chain, and overlap.
template <size_t kWords>
const char* ScanPlainEntries(const KeyTable& keys, const char* p, const char* end, Cell* row,
                             uint64_t& entries) {
  const KeyTable::Probe<kWords> probe(keys);
  const size_t probe_limit = keys.probe_limit();
  uint64_t count = 0;
  for (; p != end; ++count) {
    const char* key = nullptr;
    size_t key_size = 0;
    Cell value;
    const char* next = nullptr;
    if (ABSL_PREDICT_TRUE((Load<uint32_t>(p) & kShortEntryMask) == kShortEntry)) {
      const size_t size = Byte(p + 1);
      key = p + 4;
      key_size = Byte(p + 3);
      next = p + 2 + size;
      value = {key + key_size + 2, size - key_size - kShortEntryOverhead};
      if (ABSL_PREDICT_FALSE(next > end || value.size > size)) break;
      if (ABSL_PREDICT_FALSE(Load<uint16_t>(key + key_size) != (kField2 | value.size << 8))) break;
    } else {
      const char* q = p + 1;
      const size_t size = ReadLength(q);
      if (Byte(p) != kField1 || q > end || size > static_cast<size_t>(end - q)) break;
      next = q + size;
      key = q + 2;
      key_size = Byte(q + 1);
      if (Byte(q) != kField1 || key_size > 0x7F || key_size + kShortEntryOverhead > size) break;
      q = key + key_size;
      if (Byte(q++) != kField2) break;
      value.size = ReadLength(q);
      value.data = q;
      if (static_cast<size_t>(next - q) != value.size) break;
    }
    const size_t slot = ABSL_PREDICT_TRUE(key_size < probe_limit) ? probe.Find(key, key_size)
                                                                  : keys.Find({key, key_size});
    row[slot] = value;
    p = next;
  }
  entries += count;
  return p;
}

constexpr auto kFastScans = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<MapScanner::FastScan, sizeof...(kIndex)>{&ScanPlainEntries<kIndex + 1>...};
}(std::make_index_sequence<KeyTable::kMaxWords>());

}  // namespace

MapScanner::MapScanner(const KeyTable& keys, bool fast_path)
    : keys_(keys), fast_(fast_path ? kFastScans[keys.words() - 1] : nullptr) {}

wire::Damage MapScanner::Scan(std::string_view map, int depth, Cell* row,
                              EntryCounts& counts) const {
  const char* p = map.data();
  const char* const end = p + map.size();
  while (true) {
    if (fast_ != nullptr) p = fast_(keys_, p, end, row, counts.all);
    if (p == end) return {};
    wire::Reader fields({p, static_cast<size_t>(end - p)}, depth);
    if (!fields.Next()) return fields.damage();
    p = fields.position();
    if (fields.tag() != kField1) continue;
    wire::Entry entry;
    if (const wire::Damage damage = wire::ReadEntry(fields.bytes(), depth - 1, entry))
      return damage;
    row[keys_.Find(entry.key)] =
        entry.value_count > 1 ? Cell{fields.bytes().data(), fields.bytes().size() | Cell::kInParts}
                              : Cell{entry.value.data(), entry.value.size()};
    ++counts.all;
    ++counts.general;
  }
}

const char* SplitPlainSteps(const char* p, const char* end, Cell* steps, size_t capacity,
                            size_t& count) {
  size_t filled = count;
  for (; p != end && filled < capacity && Byte(p) == kField1; ++filled) {
    const char* body = p + 1;
    const size_t size = ReadLength(body);
    if (ABSL_PREDICT_FALSE(static_cast<ptrdiff_t>(size) > end - body)) break;
    steps[filled] = {body, size};
    p = body + size;
  }
  count = filled;
  return p;
}

}  // namespace exparse

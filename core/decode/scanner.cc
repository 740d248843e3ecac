#include "core/decode/scanner.h"

#include <utility>

namespace exparse {

using wire::kField1;

wire::Damage MapScanner::ScanRest(const char* p, const char* end, wire::Bounds bounds, Cell* row,
                                  EntryCounts& counts) const {
  for (const char* counted = p; p != end; p = ScanPlain(p, end, row, counts)) {
    if (!bounds.meter->Spend(static_cast<size_t>(p - counted))) return {wire::kStopped, p};
    counted = p;
    wire::Reader fields({p, static_cast<size_t>(end - p)}, bounds);
    if (!fields.Next()) return fields.damage();
    const char* start = std::exchange(p, fields.position());
    if (fields.tag() != kField1) continue;
    // It may be plain, and only have reached past the slice.
    if (fast_ != nullptr && fast_[0](keys_, start, p, row, counts, ahead_) == p) continue;
    wire::Entry entry;
    if (const wire::Damage damage = wire::ReadEntry(fields.bytes(), bounds.Inner(), entry))
      return damage;
    row[keys_.Find(entry.key)] =
        entry.value_count > 1 ? Cell{fields.bytes().data(), fields.bytes().size() | Cell::kInParts}
                              : Cell{entry.value.data(), entry.value.size()};
    ++counts.all;
    ++counts.general;
  }
  return {};
}

}  // namespace exparse

#include "core/decode/scanner.h"

namespace exparse {

using wire::kField1;

wire::Damage MapScanner::ScanRest(const char* p, const char* end, int depth, Cell* row,
                                  EntryCounts& counts) const {
  for (; p != end; p = ScanPlain(p, end, row, counts)) {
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
  return {};
}

}  // namespace exparse

// Walks the entries of a record's maps, away from the hot path.

#ifndef EXPARSE_CORE_DECODE_MAP_ENTRIES_H_
#define EXPARSE_CORE_DECODE_MAP_ENTRIES_H_

#include <cstddef>
#include <optional>
#include <string_view>

#include "core/decode/wire.h"
#include "core/plan.h"

namespace exparse {

// Calls visit(entry) for each entry of a section's maps. Of ranking items, just for `item` if
// given.
template <typename Visitor>
void ForEachEntryOf(std::string_view record, RecordKind kind, v1::Section section,
                    std::optional<size_t> item, wire::Bounds bounds, Visitor visit) {
  const auto search = [&](std::string_view map) { return wire::ForEachEntry(map, bounds, visit); };
  const bool outer = section == v1::SECTION_FEATURES;
  if (kind != RecordKind::kExampleList) {
    wire::ForEach(record, outer ? wire::kField1 : wire::kField2, bounds, search);
    return;
  }
  size_t count = 0;
  wire::ForEach(
      record, outer ? wire::kField2 : wire::kField1, bounds, [&](std::string_view example) {
        return item && *item != count++ ? wire::Damage()
                                        : wire::ForEach(example, wire::kField1, bounds, search);
      });
}

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_MAP_ENTRIES_H_

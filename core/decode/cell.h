// What the scanner hands to the column readers.

#ifndef EXPARSE_CORE_DECODE_CELL_H_
#define EXPARSE_CORE_DECODE_CELL_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/columns/elements.h"
#include "core/decode/wire.h"

namespace exparse {

// The kinds of list in a Feature, numbered as its fields.
enum class ListKind : uint8_t { kNone, kBytes, kFloat, kInt64 };

// The undecoded value of one key in one record: a Feature or a FeatureList,
// with slack after it. A later entry for the key simply overwrites the cell, so
// an overridden value is never read.
struct Cell {
  // Set in `size` when the entry gives its value in several parts. The cell then
  // spans the whole entry, and is too long for any fast path to match.
  static constexpr size_t kInParts = size_t{1} << 62;

  const char* data = kNothing.data();
  size_t size = 0;

  // The value of `entry`, which was read from `bytes`.
  static Cell Of(std::string_view bytes, const wire::Entry& entry) {
    return entry.value_count > 1 ? Cell{bytes.data(), bytes.size() | kInParts}
                                 : Cell{entry.value.data(), entry.value.size()};
  }

  size_t bytes() const { return size & ~kInParts; }

  // Calls visit(bytes) for each part of the value, until one returns damage.
  // `bounds` are those inside the value.
  template <typename Visitor>
  wire::Damage ForEachPart(wire::Bounds bounds, Visitor visit) const {
    if ((size & kInParts) == 0) return visit(std::string_view(data, size));
    return wire::ForEach({data, bytes()}, wire::kField2, bounds.Inner(-1), visit);
  }
};

// The most steps that are decoded together, if they are one record's and if they are several's.
inline constexpr size_t kMaxUnits = 128;
inline constexpr size_t kMaxSteps = 4 * kMaxUnits;
// The most records that are scanned before their columns are decoded.
inline constexpr size_t kMaxRows = 1024;

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_CELL_H_

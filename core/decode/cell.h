// What the scanner hands to the column readers.

#ifndef EXPARSE_CORE_DECODE_CELL_H_
#define EXPARSE_CORE_DECODE_CELL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/decode/wire.h"
#include "core/record_batch.h"

namespace exparse {

// The kinds of list in a Feature, numbered as its fields.
enum class ListKind : uint8_t { kNone, kBytes, kFloat, kInt64 };

// Somewhere for empty things to point, with slack.
inline constexpr std::array<char, kSlack> kNothing{};

// A string value until the output is written: a view with slack after it.
struct StringRef {
  const char* data;
  size_t size;
};

// The undecoded value of one key in one record: a Feature or a FeatureList,
// with slack after it. A later entry for the key simply overwrites the cell, so
// an overridden value is never read.
struct Cell {
  // Set in `size` when the entry gives its value in several parts. The cell then
  // spans the whole entry, and is too long for any fast path to match.
  static constexpr size_t kInParts = size_t{1} << 62;

  const char* data = kNothing.data();
  size_t size = 0;

  size_t bytes() const { return size & ~kInParts; }
  bool absent() const { return data == kNothing.data(); }

  // Calls visit(bytes) for each part of the value, until one returns damage.
  // `bounds` are those inside the value.
  template <typename Visitor>
  wire::Damage ForEachPart(wire::Bounds bounds, Visitor visit) const {
    if ((size & kInParts) == 0) return visit(std::string_view(data, size));
    return wire::ForEach({data, bytes()}, wire::kField2, bounds.Inner(-1), visit);
  }
};

// The most units in one run of cells, unless they are the steps of several records.
inline constexpr size_t kMaxUnits = 128;
inline constexpr size_t kMaxSteps = 4 * kMaxUnits;

// The cells of one key in consecutive records, items or steps: its "units".
struct CellRun {
  Cell* first;
  size_t stride;
  size_t count;

  Cell& operator[](size_t unit) const { return first[unit * stride]; }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_CELL_H_

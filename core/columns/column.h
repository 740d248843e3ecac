// The model between records and outputs. The decoder builds columns, and every writer reads them.
//
// A column is one feature's values for some records, under levels that divide them into rows. The
// rows of the first level are the records, and the children of one level are the rows of the next.
// For a list of steps that each hold some numbers:
//
//   records: {7, 8} {9} | nothing | {}
//   level 0: 3 rows, present [0, 2], offsets [0, 2, 3]
//   level 1: 3 rows, present [0, 1, 2], offsets [0, 2, 3, 3]
//   values:  7 8 9
//
// A column holds no defaults and no padding, so a row that lacks the feature takes no memory.

#ifndef EXPARSE_CORE_COLUMNS_COLUMN_H_
#define EXPARSE_CORE_COLUMNS_COLUMN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace exparse {

// It views memory that someone else owns.
struct Level {
  size_t rows = 0;   // All of them, whether or not they have the feature.
  size_t count = 0;  // The rows that have it.
  // The numbers of those rows, in rising order. Null means the first `count` rows.
  const int64_t* present = nullptr;
  // Where the children of each of those rows start, and then where the last ends. Null means that
  // each has exactly one child, and such a level adds no dimension to a tensor.
  const int64_t* offsets = nullptr;

  // A level in which every row has the feature.
  static Level Of(absl::Span<const int64_t> splits) {
    return {splits.size() - 1, splits.size() - 1, nullptr, splits.data()};
  }

  // These take a position among the present rows.
  size_t row(size_t i) const { return present == nullptr ? i : static_cast<size_t>(present[i]); }
  size_t start(size_t i) const { return offsets == nullptr ? i : static_cast<size_t>(offsets[i]); }
  size_t length(size_t i) const { return start(i + 1) - start(i); }

  // The position of the first present row that is not before `row`.
  size_t PositionOf(size_t row) const {
    if (present == nullptr) return std::min(row, count);
    return static_cast<size_t>(
        std::lower_bound(present, present + count, static_cast<int64_t>(row)) - present);
  }

  size_t children() const { return start(count); }
  // The most children of any row from position `first` up to `end`. The level must have offsets.
  size_t Longest(size_t first = 0, size_t end = SIZE_MAX) const {
    int64_t most = 0;
    end = std::min(end, count);
    for (size_t i = first; i < end; ++i) most = std::max(most, offsets[i + 1] - offsets[i]);
    return static_cast<size_t>(most);
  }
};

// The row of the first level that holds a child of the last.
inline size_t RowOf(absl::Span<const Level> levels, size_t child) {
  for (size_t depth = levels.size(); depth-- > 0;) {
    const Level& level = levels[depth];
    if (level.offsets != nullptr) {
      const int64_t* ends = level.offsets + 1;
      child = static_cast<size_t>(
          std::upper_bound(ends, ends + level.count, static_cast<int64_t>(child)) - ends);
    }
    child = level.row(child);
  }
  return child;
}

// Finds the children of a level's rows, which must be asked for in rising order.
class RowCursor {
 public:
  struct Children {
    size_t start = 0;
    size_t size = 0;
    bool is_present = false;
  };

  // It starts at a position among the present rows.
  explicit RowCursor(const Level& level, size_t position = 0) : level_(level), next_(position) {}

  // The next present row, or SIZE_MAX.
  size_t NextRow() const { return next_ < level_.count ? level_.row(next_) : SIZE_MAX; }

  Children Take(size_t row) {
    while (NextRow() < row) ++next_;
    if (NextRow() != row) return {};
    ++next_;
    return {level_.start(next_ - 1), level_.length(next_ - 1), true};
  }

 private:
  Level level_;
  size_t next_;
};

struct Column {
  size_t width = 0;  // The bytes of one element. A string is a StringRef.
  std::string_view values;
  size_t block = 1;  // The elements in each child of the last level.
  absl::InlinedVector<Level, 2> levels = {};
  // For a feature with index keys, the index of every value in each dimension.
  absl::InlinedVector<const int64_t*, 1> indices = {};

  size_t size() const { return values.size() / width; }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_COLUMN_H_

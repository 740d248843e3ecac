// Writes offsets for all the rows of a level, which has them only for its present rows.

#ifndef EXPARSE_CORE_WRITE_ROW_ENDS_H_
#define EXPARSE_CORE_WRITE_ROW_ENDS_H_

#include <algorithm>
#include <cstddef>

#include "core/base/allowance.h"
#include "core/columns/column.h"

namespace exparse {

// Writes where each row of `level` ends. start_of(i) is where the present row at position i starts,
// and for i = level.count where the last ends. Returns false if the job is cancelled.
template <typename T, typename StartOf>
[[nodiscard]] bool WriteEnds(const Level& level, StartOf start_of, T* out, Meter& meter) {
  size_t next = 0;  // The position of the next present row.
  return meter.InSlices(level.rows, sizeof(T), [&](size_t row, size_t end) {
    if (level.present == nullptr) {
      for (const size_t last = std::min(end, level.count); row < last; ++row)
        out[row] = static_cast<T>(start_of(row + 1));
      next = level.count;
    }
    // Whether a row is present cannot be predicted, so this loop does not branch on it.
    for (; row < end && next < level.count; ++row) {
      next += level.row(next) == row ? 1 : 0;
      out[row] = static_cast<T>(start_of(next));
    }
    std::fill(out + row, out + end, static_cast<T>(start_of(next)));
  });
}

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_ROW_ENDS_H_

// Writes a column as a dense array, with the fill wherever the column has nothing.

#ifndef EXPARSE_CORE_WRITE_PADDED_WRITER_H_
#define EXPARSE_CORE_WRITE_PADDED_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/columns/column.h"

namespace exparse {

template <typename Writer>
class PaddedWriter {
 public:
  PaddedWriter(const Column& column, absl::Span<const size_t> widths, Writer& writer, Meter& meter)
      : states_(column.levels.size()), block_(column.block), writer_(writer), meter_(meter) {
    size_t row_size = column.block;
    for (size_t depth = states_.size(), dims = widths.size(); depth-- > 0;) {
      const Level& level = column.levels[depth];
      if (level.offsets != nullptr) row_size *= widths[--dims];
      states_[depth] = {level, row_size, 0};
    }
  }

  bool Write() {
    return states_[0].row_size == 0 ||
           (WriteRows(0, 0, states_[0].level.rows) && writer_.Pad(padding_));
  }

 private:
  struct State {
    Level level;
    size_t row_size;  // The elements that one row takes in the output.
    size_t next;      // The position of the first present row that is not written yet.
  };

  bool WriteRows(size_t depth, size_t row, size_t end_row) {
    State& state = states_[depth];
    const Level& level = state.level;
    const bool innermost = depth + 1 == states_.size();
    while (state.next < level.count && level.row(state.next) < end_row) {
      const size_t i = state.next;
      padding_ += (level.row(i) - row) * state.row_size;
      const size_t rows = level.offsets == nullptr ? Consecutive(level, i, end_row) : 1;
      const size_t children = level.start(i + rows) - level.start(i);
      const bool written = innermost ? Copy(children * block_)
                                     : WriteRows(depth + 1, level.start(i), level.start(i + rows));
      const size_t child_size = innermost ? block_ : states_[depth + 1].row_size;
      if (!written || !meter_.Spend(Meter::kStep)) return false;
      padding_ += rows * state.row_size - children * child_size;
      state.next += rows;
      row = level.row(i) + rows;
    }
    padding_ += (end_row - row) * state.row_size;
    return true;
  }

  // How many rows are present without a gap from position `first` on, before `end_row`.
  static size_t Consecutive(const Level& level, size_t first, size_t end_row) {
    const size_t most = std::min(level.count - first, end_row - level.row(first));
    if (level.row(first + most - 1) == level.row(first) + most - 1) return most;
    size_t count = 1;
    while (level.row(first + count) == level.row(first) + count) ++count;
    return count;
  }

  bool Copy(size_t count) {
    return count == 0 || (writer_.Pad(std::exchange(padding_, 0)) && writer_.Copy(count));
  }

  absl::InlinedVector<State, 2> states_;
  size_t block_;
  // Padding waits for the next values, so that neighbouring stretches of it are written as one.
  size_t padding_ = 0;
  Writer& writer_;
  Meter& meter_;
};

// `widths` has the size of the dimension for each level with offsets, and no row is longer than
// that. `writer` is one of those in value_writer.h. Returns false if the job is cancelled.
template <typename Writer>
[[nodiscard]] bool WritePadded(const Column& column, absl::Span<const size_t> widths,
                               Writer& writer, Meter& meter) {
  return PaddedWriter<Writer>(column, widths, writer, meter).Write();
}

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_PADDED_WRITER_H_

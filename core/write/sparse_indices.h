// Converts between a level of a column and the index matrix of a sparse tensor.

#ifndef EXPARSE_CORE_WRITE_SPARSE_INDICES_H_
#define EXPARSE_CORE_WRITE_SPARSE_INDICES_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/columns/column.h"

namespace exparse {

// Writes (first_row + row, position in the row) for each child of `level`. Returns false if the
// job is cancelled.
[[nodiscard]] bool WriteIndexPairs(const Level& level, int64_t first_row, int64_t* out,
                                   Meter& meter);

// The innermost rows of a sparse tensor.
struct SparseRows {
  absl::Span<const int64_t> dims;  // Its dense shape without the last size.
  // If this is given, record i has the steps from starts[i] to starts[i + 1], and not dims[1].
  absl::Span<const int64_t> starts;

  size_t count() const;
};

// Writes the rows.count() + 1 row splits that `indices` stand for. Returns false unless the indices
// are in order, lie inside the rows, and fill each row from its start.
[[nodiscard]] bool ReadRowSplits(absl::Span<const int64_t> indices, const SparseRows& rows,
                                 absl::Span<int64_t> splits);

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_SPARSE_INDICES_H_

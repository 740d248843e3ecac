// Cuts the rows of a column that are longer than a fixed length. The writer pads the shorter ones.

#ifndef EXPARSE_CORE_STEPS_LENGTH_H_
#define EXPARSE_CORE_STEPS_LENGTH_H_

#include <cstddef>

#include "core/base/allowance.h"
#include "core/columns/column.h"
#include "core/columns/column_storage.h"

namespace exparse {

struct Length {
  size_t level;  // The level whose rows it applies to. At most one level lies inside that.
  size_t steps;
  bool keeps_last;
  bool comes_first = false;  // The feature's steps count nothing, so they need not see all values.
};

// Makes `column` view `storage`, if any row is too long. Returns false if the job has stopped.
[[nodiscard]] bool CutRows(const Length& length, Column& column, ColumnStorage& storage,
                           Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_LENGTH_H_

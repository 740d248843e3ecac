// Builds a column from rows of others.

#ifndef EXPARSE_CORE_COLUMNS_ROW_COPIER_H_
#define EXPARSE_CORE_COLUMNS_ROW_COPIER_H_

#include <cstddef>
#include <vector>

#include "core/buffer.h"
#include "core/columns/column.h"
#include "core/columns/level_builder.h"

namespace exparse {

// All the columns must have the same form. The methods return false if the job has stopped. A
// copier can be reused.
class RowCopier {
 public:
  // Starts with no rows, in the form of `like`.
  [[nodiscard]] bool Start(const Column& like, Allowance& allowance);
  // Appends the rows of `from` from `first` up to `end`, `times` times over.
  [[nodiscard]] bool Append(const Column& from, size_t first, size_t end, size_t times,
                            Meter& meter);
  // Makes a column of that form view the rows.
  void View(Column& column) const;

 private:
  struct Built {
    LevelBuilder builder;
    size_t rows = 0;
  };

  std::vector<Built> levels_;
  Buffer values_;
  std::vector<Buffer> indices_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_ROW_COPIER_H_

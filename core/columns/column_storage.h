// The memory of a column that is derived from others.

#ifndef EXPARSE_CORE_COLUMNS_COLUMN_STORAGE_H_
#define EXPARSE_CORE_COLUMNS_COLUMN_STORAGE_H_

#include <array>

#include "core/buffer.h"
#include "core/columns/level_builder.h"

namespace exparse {

struct ColumnStorage {
  Buffer values;
  std::array<LevelBuilder, 2> levels;

  void Clear() {
    values.Resize(0);
    for (LevelBuilder& level : levels) level.Clear();
  }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_COLUMN_STORAGE_H_

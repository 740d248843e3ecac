// A column while it is being built.

#ifndef EXPARSE_CORE_DECODE_STAGING_H_
#define EXPARSE_CORE_DECODE_STAGING_H_

#include <cstddef>
#include <vector>

#include "core/buffer.h"
#include "core/columns/level_builder.h"

namespace exparse {

// How many of a chunk's records or items have one of the program's inputs.
struct Presence {
  size_t found = 0;
  size_t empty = 0;  // Those of them that have no values, or no steps.
};

// What one chunk of a batch has decoded for one of the program's inputs.
struct StagedColumn {
  Buffer values;
  LevelBuilder lists;  // For a feature list, it divides the steps among records.
  LevelBuilder units;  // It divides the values among records, steps or items.
  // In the values of a feature that needs shaping, these replace `units`. The last counts blocks.
  std::vector<LevelBuilder> shaped;
  bool awaits_shaping = false;
  // For a table, the rows of `units` that turned out to be absent, as rising int64s.
  Buffer absent;

  void Clear() {
    values.Resize(0);
    lists.Clear();
    units.Clear();
    absent.Resize(0);
    for (LevelBuilder& level : shaped) level.Clear();
    awaits_shaping = false;
  }
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_STAGING_H_

// Ragged features: flat values, and row splits for each level.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/write/layout.h"

namespace exparse {
namespace {

void SizeRagged(const FeatureParts& all, ShapeSetter set_shape) {
  const Program::Feature& feature = all.feature;
  set_shape(feature.outputs.values, {all.elements() / feature.inner_size}, feature.inner_shape);
  for (size_t level = 0; level < feature.levels; ++level) {
    size_t splits = 1;
    for (const Part& part : all.parts) splits += part.column->levels[level].rows;
    set_shape(feature.outputs.row_splits[level], {splits}, {});
  }
}

bool WriteRagged(const FeatureParts& all, size_t part, Meter& meter) {
  for (size_t level = 0; level < all.feature.levels; ++level) {
    if (!WriteRowSplits(all, part, level, all.feature.outputs.row_splits[level], meter))
      return false;
  }
  return true;
}

// Writes where each row of `level` ends, after `before` children of earlier parts.
template <typename T>
bool WriteEnds(const Level& level, size_t before, T* out, Meter& meter) {
  const int64_t* const offsets = level.offsets;
  const auto end_at = [=](size_t i) {
    return static_cast<T>(offsets[i] + static_cast<int64_t>(before));
  };
  size_t next = 0;  // The position of the next present row.
  return meter.InSlices(level.rows, sizeof(T), [&](size_t row, size_t end) {
    if (level.present == nullptr) {
      for (const size_t last = std::min(end, level.count); row < last; ++row)
        out[row] = end_at(row + 1);
      next = level.count;
    }
    // Whether a row is present cannot be predicted, so this loop does not branch on it.
    for (; row < end && next < level.count; ++row) {
      next += level.row(next) == row ? 1 : 0;
      out[row] = end_at(next);
    }
    std::fill(out + row, out + end, end_at(next));
  });
}

}  // namespace

const LayoutWriter kRaggedWriter = {SizeRagged, WriteRagged};

bool WriteRowSplits(const FeatureParts& all, size_t part, size_t level, size_t tensor,
                    Meter& meter) {
  size_t rows_before = 0;
  size_t children_before = 0;
  for (const Part& earlier : all.parts.first(part)) {
    rows_before += earlier.column->levels[level].rows;
    children_before += earlier.column->levels[level].children();
  }
  const auto write = [&]<typename T>(T* out) {
    if (part == 0) out[0] = 0;
    return WriteEnds(all.parts[part].column->levels[level], children_before, out + 1 + rows_before,
                     meter);
  };
  return all.job.program.tensors()[tensor].dtype == v1::DATA_TYPE_INT32
             ? write(all.out<int32_t>(tensor))
             : write(all.out<int64_t>(tensor));
}

}  // namespace exparse

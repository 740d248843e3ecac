// Ragged features: flat values, and row splits for each level.

#include <cstddef>
#include <cstdint>

#include "core/write/layout.h"
#include "core/write/row_ends.h"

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
    const Level& own = all.parts[part].column->levels[level];
    const auto start_of = [offsets = own.offsets, before = static_cast<int64_t>(children_before)](
                              size_t i) { return offsets[i] + before; };
    return WriteEnds(own, start_of, out + 1 + rows_before, meter);
  };
  return all.job.program.tensors()[tensor].dtype == v1::DATA_TYPE_INT32
             ? write(all.out<int32_t>(tensor))
             : write(all.out<int64_t>(tensor));
}

}  // namespace exparse

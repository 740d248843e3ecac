// Fixed and padded features: one tensor of values, and a feature list's lengths.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/write/layout.h"

namespace exparse {
namespace {

void SizeDense(const FeatureParts& all, ShapeSetter set_shape) {
  const Program::Feature& feature = all.feature;
  const std::array outer = {all.job.records.size(), all.parts[0].longest[0],
                            all.parts[0].longest[1]};
  set_shape(feature.outputs.values, {outer.data(), 1 + feature.levels}, feature.inner_shape);
  if (feature.section == v1::SECTION_FEATURE_LISTS)
    set_shape(feature.outputs.lengths, {outer[0]}, {});
}

bool WriteDense(const FeatureParts& all, size_t part, Meter& meter) {
  if (all.feature.section != v1::SECTION_FEATURE_LISTS) return true;
  const Level& records = all.parts[part].column->levels[0];
  WriteLengths(records,
               all.out<int64_t>(all.feature.outputs.lengths) + all.parts[part].first_record);
  return meter.Spend(records.rows);
}

}  // namespace

const LayoutWriter kDenseWriter = {SizeDense, WriteDense};

void WriteLengths(const Level& level, int64_t* out) {
  if (level.count < level.rows) std::fill_n(out, level.rows, 0);
  for (size_t i = 0; i < level.count; ++i)
    out[level.row(i)] = static_cast<int64_t>(level.length(i));
}

}  // namespace exparse

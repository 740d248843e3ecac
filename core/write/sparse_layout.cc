// Var_len and sparse features: flat values, their indices and the dense shape.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/write/layout.h"
#include "core/write/sparse_indices.h"

namespace exparse {
namespace {

int64_t Signed(size_t size) { return static_cast<int64_t>(size); }

size_t IndexRank(const FeatureParts& all) {
  return all.feature.index_rank() - (all.job.options.single ? 1 : 0);
}

// True if the indices are just (record, position) for every value.
bool HasIndexPairs(const FeatureParts& all) {
  return all.feature.has_index_pairs() && !all.job.options.single;
}

// True if row splits are given in place of the indices.
bool IsCompact(const FeatureParts& all) {
  const ParseOptions& options = all.job.options;
  return options.compact_indices && HasIndexPairs(all) &&
         (!options.smallest_indices || all.job.records.size() < 2 * all.elements());
}

bool HasStepCounts(const FeatureParts& all) {
  return all.job.options.gives_step_counts() && all.feature.section == v1::SECTION_FEATURE_LISTS;
}

// The records that have a feature list, in the first `parts` parts.
size_t ListsIn(const FeatureParts& all, size_t parts) {
  size_t lists = 0;
  for (const Part& part : all.parts.first(parts)) lists += part.column->levels[0].count;
  return lists;
}

void SizeSparse(const FeatureParts& all, ShapeSetter set_shape) {
  const Program::Outputs& outputs = all.feature.outputs;
  set_shape(outputs.values, {all.elements()}, {});
  if (IsCompact(all)) {
    set_shape(outputs.indices, {all.job.records.size() + 1}, {});
  } else {
    set_shape(outputs.indices, {all.elements(), IndexRank(all)}, {});
  }
  set_shape(outputs.dense_shape, {IndexRank(all)}, {});
  if (HasStepCounts(all)) set_shape(outputs.step_counts, {ListsIn(all, all.parts.size()), 2}, {});
}

bool WriteIndices(const Part& part, bool single, int64_t* out, size_t rank, Meter& meter) {
  const Column& column = *part.column;
  const bool nested = column.levels.size() == 2;
  const Level& records = column.levels.front();
  const Level& units = column.levels.back();
  for (size_t i = 0, list = 0; i < units.count; ++i) {
    const size_t unit = units.row(i);
    while (nested && records.start(list + 1) <= unit) ++list;
    const int64_t record = Signed(part.first_record + (nested ? records.row(list) : unit));
    const int64_t step = nested ? Signed(unit - records.start(list)) : 0;
    const size_t start = units.start(i);
    const auto write = [&](size_t first, size_t end) {
      for (size_t position = first; position < end; ++position) {
        if (!single) *out++ = record;
        if (nested) *out++ = step;
        if (column.indices.empty()) *out++ = Signed(position);
        for (const int64_t* indices : column.indices) *out++ = indices[start + position];
      }
    };
    if (!meter.Spend(Meter::kStep) ||
        !meter.InSlices(units.length(i), rank * sizeof(int64_t), write))
      return false;
  }
  return true;
}

void WriteDenseShape(const FeatureParts& all) {
  const Program::Feature& feature = all.feature;
  auto* out = all.out<int64_t>(feature.outputs.dense_shape);
  if (!all.job.options.single) *out++ = Signed(all.job.records.size());
  const auto& longest = all.parts[0].longest;
  out = std::transform(longest.begin(),
                       longest.begin() + feature.levels - (feature.index_sizes.empty() ? 0 : 1),
                       out, Signed);
  std::ranges::copy(feature.index_sizes, out);
}

bool WriteSparse(const FeatureParts& all, size_t index, Meter& meter) {
  const Program::Outputs& outputs = all.feature.outputs;
  const Part& part = all.parts[index];
  const Level& records = part.column->levels[0];
  if (index == 0) WriteDenseShape(all);
  if (HasStepCounts(all)) {
    int64_t* out = all.out<int64_t>(outputs.step_counts) + 2 * ListsIn(all, index);
    for (size_t i = 0; i < records.count; ++i) {
      *out++ = Signed(part.first_record + records.row(i));
      *out++ = Signed(records.length(i));
    }
  }
  if (IsCompact(all)) return WriteRowSplits(all, index, 0, outputs.indices, meter);
  int64_t* out = all.out<int64_t>(outputs.indices) + part.elements_before * IndexRank(all);
  return HasIndexPairs(all)
             ? WriteIndexPairs(records, Signed(part.first_record), out, meter)
             : WriteIndices(part, all.job.options.single, out, IndexRank(all), meter);
}

}  // namespace

const LayoutWriter kSparseWriter = {SizeSparse, WriteSparse};

}  // namespace exparse

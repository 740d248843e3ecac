#include "core/decode/finisher.h"

#include <algorithm>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/base/saturating.h"

namespace exparse {
namespace {

void ViewStaged(const Finisher::Decoded& chunk, const Program::Feature& feature, Column& column) {
  const Program::Input& input = chunk.job.program.inputs()[feature.first_input];
  const StagedColumn& staged = chunk.columns[feature.first_input];
  column.width = input.width;
  column.values = staged.values.view();
  column.block = feature.inner_size;
  const bool nested = feature.section != v1::SECTION_FEATURES;
  const size_t depth = (nested ? 2 : 1) + feature.partitions.size();
  if (column.levels.size() != depth) column.levels.resize(depth);
  Level* level = column.levels.data();
  const size_t records = chunk.items.rows;
  if (nested)
    *level++ =
        feature.section == v1::SECTION_FEATURE_LISTS ? staged.lists.View(records) : chunk.items;
  size_t children = nested ? level[-1].children() : records;
  if (!feature.needs_shaping) *level = staged.units.View(children, /*has_offsets=*/!input.exact);
  for (size_t i = 0; feature.needs_shaping && i <= feature.partitions.size(); ++i, ++level) {
    // A feature that no record has was never shaped.
    *level =
        i < staged.shaped.size() ? staged.shaped[i].View(children) : LevelBuilder().View(children);
    children = level->children();
  }
  if (column.indices.size() != feature.index_sizes.size())
    column.indices.resize(feature.index_sizes.size());
  for (size_t key = 0; key < feature.index_sizes.size(); ++key)
    column.indices[key] = chunk.columns[feature.first_input + 1 + key].values.as<int64_t>().data();
}

// Rebuilds `level` in `kept`, without those of the rows `absent` that have no children.
bool DropRows(absl::Span<const int64_t> absent, Level& level, LevelBuilder& kept, Meter& meter) {
  kept.Clear();
  for (size_t i = 0; i < level.count; ++i) {
    const auto row = static_cast<int64_t>(level.row(i));
    while (!absent.empty() && absent.front() < row) absent.remove_prefix(1);
    if (!absent.empty() && absent.front() == row && level.length(i) == 0) continue;
    if (!meter.Spend(Meter::kStep) ||
        !kept.AddRow(level.row(i), level.length(i), meter.allowance()))
      return false;
  }
  level = kept.View(level.rows);
  return true;
}

}  // namespace

bool Finisher::Finish(const Decoded& chunk) {
  const Program& program = chunk.job.program;
  if (program.staged_features().empty()) return true;
  if (const size_t count = program.features().size(); columns_.size() < count) {
    if (!chunk.job.allowance.Fit(columns_, count) || !chunk.job.allowance.Fit(storage_, count))
      return false;
    columns_.resize(count);
    storage_.resize(count);
  }
  FeatureCounts uncounted;
  return std::ranges::all_of(program.staged_features(), [&](size_t index) {
    const Program::Feature& feature = program.features()[index];
    FeatureCounts& counts =
        chunk.statistics.features.empty() ? uncounted : chunk.statistics.features[index];
    const auto cut = [&](bool is_first) {
      return !feature.length || feature.length->comes_first != is_first ||
             CutRows(*feature.length, columns_[index], storage_[index].cut, chunk.meter);
    };
    // The inputs of a cross may come partly from a context, so it is built for each record.
    if (feature.cross)
      return chunk.job.is_context || (BuildCross(chunk, index, counts) && cut(false));
    ViewStaged(chunk, feature, columns_[index]);
    const auto absent = chunk.columns[feature.first_input].absent.as<const int64_t>();
    Level& units = columns_[index].levels[feature.section == v1::SECTION_FEATURES ? 0 : 1];
    if (!absent.empty() && !DropRows(absent, units, storage_[index].present, chunk.meter))
      return false;
    return cut(true) && (feature.steps.empty() || ApplySteps(chunk, index, counts)) && cut(false) &&
           chunk.inheritance.AddRows(index, columns_[index], chunk.meter);
  });
}

bool Finisher::ApplySteps(const Decoded& chunk, size_t index, FeatureCounts& counts) {
  const Program::Feature& feature = chunk.job.program.features()[index];
  const Program::Input& input = chunk.job.program.inputs()[feature.first_input];
  Column& column = columns_[index];
  // No output grows with the strings that become IDs. Those that another feature has read already
  // are charged, so that the limit on memory bounds time.
  if (!input.tallied && input.dtype == v1::DATA_TYPE_STRING) {
    size_t bytes = 0;
    for (const StringRef& string : AsStrings(column.values)) bytes += string.size;
    if (!chunk.job.allowance.Take(bytes)) return false;
  }
  const size_t count = column.size();
  for (size_t i = 0; i < feature.steps.size(); ++i) {
    const Step& step = *feature.steps[i];
    Buffer& mapped = storage_[index].mapped[i % 2];
    mapped.Resize(0);
    char* out = mapped.Extend<char>(count * step.width(), chunk.job.allowance);
    if (out == nullptr || !step.Apply(column.values, out, counts, chunk.meter)) return false;
    column.values = mapped.view();
    column.width = step.width();
  }
  return true;
}

bool Finisher::BuildCross(const Decoded& chunk, size_t index, FeatureCounts& counts) {
  const Program::Feature& feature = chunk.job.program.features()[index];
  const Cross& cross = *feature.cross;  // NOLINT(bugprone-unchecked-optional-access)
  absl::InlinedVector<const Column*, 4> inputs;
  for (const Cross::Input& input : cross.inputs) inputs.push_back(&columns_[input.feature]);
  CrossBuilder builder(cross, inputs, storage_[index].crossed, chunk.meter);
  size_t ids = 0;
  if (!builder.Measure(ids)) return false;
  // The chunks share one count, so that the verdict does not depend on the threads.
  const size_t most = chunk.job.max_output_bytes / sizeof(int64_t);
  if (!cross.is_scalar && (ids > most || (chunk.job.crossed_ids += ids) > most)) return false;
  // A skipped record is crossed as an empty one, but is not counted.
  const size_t skipped = feature.section == v1::SECTION_FEATURES ? chunk.refused_records : 0;
  counts.values = ids - SaturatingMultiply(skipped, cross.CountOfFills());
  return builder.Write(ids, columns_[index]);
}

}  // namespace exparse

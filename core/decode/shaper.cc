#include "core/decode/shaper.h"

#include <algorithm>
#include <array>
#include <vector>
#include "core/base/saturating.h"
#include "core/config/canonical.h"

namespace exparse {

Shaper::Cursor::Cursor(absl::Span<const StagedColumn> columns, LevelBuilder StagedColumn::* level,
                       size_t first_row) {
  for (const StagedColumn& column : columns) {
    const Level view = (column.*level).View(0);
    size_t next = view.count;
    while (next > 0 && view.row(next - 1) >= first_row) --next;
    places_.emplace_back(view, next);
  }
}

size_t Shaper::Cursor::NextRow() const {
  size_t row = SIZE_MAX;
  for (const RowCursor& place : places_) row = std::min(row, place.NextRow());
  return row;
}

Shaper::Shaper(const BatchJob& job, const Program::Feature& feature,
               absl::Span<StagedColumn> columns, FaultLog& faults, SparseSorter& sorter,
               Meter& meter)
    : feature_(feature),
      width_(job.program.inputs()[feature.first_input].width),
      columns_(columns.subspan(feature.first_input, feature.input_count)),
      max_rows_(MaxRowsFromRowIds(job.max_output_bytes)),
      faults_(faults),
      sorter_(sorter),
      meter_(meter),
      ranges_(feature.input_count) {}

bool Shaper::Shape(const Block& block) {
  std::vector<LevelBuilder>& levels = columns_[0].shaped;
  const size_t count = 1 + feature_.partitions.size();
  if (!meter_.allowance().Fit(levels, count)) return false;
  if (levels.size() < count) levels.resize(count);
  feature_.section == v1::SECTION_FEATURE_LISTS ? ShapeLists(block) : ShapeUnits(block);
  return !stopped_;
}

void Shaper::ShapeUnits(const Block& block) {
  const bool are_items = feature_.section == v1::SECTION_ITEM_FEATURES;
  if (are_items && block.items.count <= block.first_row) return;
  const Level& items = block.items;
  Cursor units(columns_, &StagedColumn::units,
               are_items ? items.start(block.first_row) : block.first_row);
  size_t refused = SIZE_MAX;
  for (size_t unit = units.NextRow(), row = block.first_row; unit != SIZE_MAX && !stopped_;
       unit = units.NextRow()) {
    for (size_t input = 0; input < columns_.size(); ++input)
      ranges_[input] = units.Take(input, unit);
    if (are_items && items.start(row + 1) <= unit)
      row = static_cast<size_t>(std::upper_bound(items.offsets + row, items.offsets + items.count,
                                                 static_cast<int64_t>(unit)) -
                                items.offsets) -
            1;
    record_ = block.first_record + (are_items ? row : unit);
    if (faults_.IsMoot(record_)) return;
    if (record_ == refused || faults_.IsAbandoned(record_)) continue;
    if (const std::optional<Fault> fault = ShapeUnit(unit)) {
      Refuse(*fault, are_items ? std::optional(unit - items.start(row)) : std::nullopt);
      refused = record_;
    }
  }
}

void Shaper::ShapeLists(const Block& block) {
  Cursor lists(columns_, &StagedColumn::lists, block.first_row);
  absl::InlinedVector<Range, 4> steps(columns_.size());
  // Each input numbers its steps by itself, so each has a cursor of its own.
  absl::InlinedVector<std::optional<Cursor>, 4> units(columns_.size());
  for (size_t row = lists.NextRow(); row != SIZE_MAX && !stopped_; row = lists.NextRow()) {
    for (size_t input = 0; input < columns_.size(); ++input) {
      steps[input] = lists.Take(input, row);
      if (!units[input] && steps[input].size > 0)
        units[input].emplace(columns_.subspan(input, 1), &StagedColumn::units, steps[input].start);
    }
    record_ = block.first_record + row;
    if (faults_.IsMoot(record_)) return;
    if (faults_.IsAbandoned(record_)) continue;
    const size_t count = steps[0].size;
    const Range* other =
        std::ranges::find_if(steps, [&](Range range) { return range.size != count; });
    if (other != steps.end()) {
      Refuse(MakeFault(v1::REASON_PARTITION, static_cast<size_t>(other - steps.begin()), nullptr,
                       other->size, count),
             std::nullopt);
      continue;
    }
    for (size_t step = 0; step < count && !stopped_; ++step) {
      for (size_t input = 0; input < columns_.size(); ++input) {
        if (std::optional<Cursor>& cursor = units[input])
          ranges_[input] = cursor->Take(0, steps[input].start + step);
      }
      if (const std::optional<Fault> fault = ShapeUnit(steps[0].start + step)) {
        Refuse(*fault, step);
        break;
      }
    }
  }
}

void Shaper::Refuse(Fault fault, std::optional<size_t> step) {
  fault.record = record_;
  fault.step = step;
  fault.in_shape = true;
  if (!stopped_) faults_.Add(fault);
}

std::optional<Fault> Shaper::ShapeUnit(size_t row) {
  size_t count = ranges_[0].size;
  if (!feature_.index_sizes.empty()) {
    if (std::optional<Fault> fault = CheckAndSortIndices()) return fault;
  }
  if (count % feature_.inner_size != 0)
    return MakeFault(v1::REASON_SHAPE, 0, nullptr, count, feature_.inner_size);
  count /= feature_.inner_size;

  std::vector<LevelBuilder>& levels = columns_[0].shaped;
  size_t next_input = columns_.size();
  size_t level = feature_.partitions.size();
  if (const auto& shape = feature_.tensor_shape) {
    if (std::optional<Fault> fault = ShapeTensors(*shape, count)) return fault;
    next_input -= shape->has_input() ? 1 : 0;
    level -= shape->levels();
  }
  for (; level > 0; --level) {
    const Program::Partition& partition = feature_.partitions[level - 1];
    const size_t input = partition.kind == v1::Partition::kUniformRowLength ? 0 : --next_input;
    const auto numbers = input == 0 ? absl::Span<const int64_t>() : Numbers(input);
    const size_t rows_before = levels[level].count();
    if (const char* rule = Partition(partition, numbers, count, levels[level]))
      return MakeFault(v1::REASON_PARTITION, input, rule, numbers.size(), count);
    count = levels[level].count() - rows_before;
  }
  AddRow(levels[0], row, count);
  return std::nullopt;
}

const char* Shaper::FindSizes(const Program::TensorShape& shape, size_t tensor,
                              absl::Span<size_t> sizes) const {
  const size_t last = columns_.size() - 1;
  if (shape.has_shape_key) {
    const absl::Span<const int64_t> given =
        Numbers(last).subspan(tensor * sizes.size(), sizes.size());
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      if (given[dim] < 0 || (shape.dims[dim] >= 0 && given[dim] != shape.dims[dim]))
        return "shapes that agree with tensor_shape";
      sizes[dim] = static_cast<size_t>(given[dim]);
    }
    return nullptr;
  }
  size_t known = width_;
  for (const int64_t dim : shape.dims) known *= static_cast<size_t>(std::max<int64_t>(dim, 1));
  const size_t bytes =
      shape.is_list ? static_cast<size_t>(Numbers(last)[tensor]) : ranges_[0].size * width_;
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    sizes[dim] = shape.dims[dim] < 0 ? bytes / known : static_cast<size_t>(shape.dims[dim]);
  return bytes % known == 0 ? nullptr : "whole tensors of tensor_shape";
}

std::optional<Fault> Shaper::ShapeTensors(const Program::TensorShape& shape, size_t& count) {
  const size_t input = shape.has_input() ? columns_.size() - 1 : 0;
  const size_t numbers = shape.has_input() ? ranges_[input].size : 0;
  const auto fault = [&](const char* rule) {
    return MakeFault(v1::REASON_PARTITION, input, rule, numbers, count);
  };
  const size_t each = shape.has_shape_key ? shape.dims.size() : 1;
  const size_t tensors = shape.has_input() ? numbers / each : 1;
  if (numbers % each != 0 || (!shape.is_list && tensors > 1))
    return fault("one whole shape for each tensor");

  std::array<size_t, kMaxRank> storage{};
  const absl::Span<size_t> sizes(storage.data(), shape.dims.size());
  // A size of zero lets a few bytes ask for any number of empty rows, so those are counted first.
  size_t blocks = 0;
  size_t empty_rows = 0;
  for (size_t tensor = 0; tensor < tensors && Spend(Meter::kStep); ++tensor) {
    if (const char* rule = FindSizes(shape, tensor, sizes)) return fault(rule);
    size_t rows = 1;
    size_t most = 0;
    for (const size_t size : sizes.first(shape.ragged_dims))
      most = std::max(most, rows = SaturatingMultiply(rows, size));
    blocks = SaturatingAdd(blocks, rows);
    empty_rows = SaturatingAdd(empty_rows, rows == 0 ? most : 0);
  }
  if (blocks != count) return fault("shapes that hold the count");
  if (empty_rows >= max_rows_ || !faults_.Afford(record_, empty_rows)) return fault(kTooManyRows);

  std::vector<LevelBuilder>& levels = columns_[0].shaped;
  const size_t first_level = 1 + feature_.partitions.size() - shape.ragged_dims;
  for (size_t tensor = 0; tensor < tensors && !stopped_; ++tensor) {
    FindSizes(shape, tensor, sizes);
    for (size_t dim = 0, rows = 1; dim < shape.ragged_dims; rows *= sizes[dim++]) {
      for (size_t row = 0; (dim > 0 || shape.is_list) && row < rows && !stopped_; ++row)
        AddRow(levels[first_level + dim], sizes[dim]);
    }
  }
  count = shape.is_list ? tensors : sizes[0];
  return std::nullopt;
}

const char* Shaper::Partition(const Program::Partition& partition,
                              absl::Span<const int64_t> numbers, size_t count,
                              LevelBuilder& level) {
  // Each kind comes down to where its rows end.
  size_t done = 0;
  const auto end_row = [&](size_t end) {
    if (end < done || end > count) return false;  // A negative number wraps past `count`.
    return AddRow(level, end - std::exchange(done, end));
  };
  const auto end_rows = [&](absl::Span<const int64_t> ends) {
    return std::all_of(ends.begin(), ends.end(),
                       [&](int64_t end) { return end_row(static_cast<size_t>(end)); });
  };

  switch (partition.kind) {
    case v1::Partition::kRowLengths:
      for (const int64_t length : numbers) {
        if (length < 0 || !end_row(done + static_cast<size_t>(length))) {
          return "row lengths, none negative, that add up to the count";
        }
      }
      return done == count ? nullptr : "row lengths that add up to the count";
    case v1::Partition::kRowLimits:
      return end_rows(numbers) && done == count ? nullptr : "row limits that rise to the count";
    case v1::Partition::kRowSplits:
      return (numbers.empty() || (numbers[0] == 0 && end_rows(numbers.subspan(1)))) && done == count
                 ? nullptr
                 : "row splits that rise from 0 to the count";
    case v1::Partition::kRowStarts:
      return (numbers.empty() ? count == 0
                              : numbers[0] == 0 && end_rows(numbers.subspan(1)) && end_row(count))
                 ? nullptr
                 : "row starts that rise from 0 to at most the count";
    case v1::Partition::kValueRowids: return PartitionByRowIds(numbers, count, level);
    default: {
      while (end_row(done + partition.uniform_length)) {
      }
      return done == count ? nullptr : "a count that is a multiple of the uniform row length";
    }
  }
}

const char* Shaper::PartitionByRowIds(absl::Span<const int64_t> ids, size_t count,
                                      LevelBuilder& level) {
  if (ids.size() != count) return "one row id for each";
  if (ids.empty()) return nullptr;
  for (size_t i = 0; i < count && Spend(1); ++i) {
    if (ids[i] < (i == 0 ? 0 : ids[i - 1])) return "row ids, none negative, in rising order";
  }
  const auto last = static_cast<size_t>(ids.back());
  if (last >= max_rows_) return kTooManyRows;
  // The fault log then ignores whatever is said of the record.
  if (!faults_.Afford(record_, last)) return kTooManyRows;
  for (size_t row = 0, next = 0; row <= last && !stopped_; ++row) {
    const size_t first = next;
    while (next < count && static_cast<size_t>(ids[next]) == row && Spend(1)) ++next;
    AddRow(level, next - first);
  }
  return nullptr;
}

std::optional<Fault> Shaper::CheckAndSortIndices() {
  const size_t count = ranges_[0].size;
  for (size_t input = 1; input < columns_.size(); ++input) {
    const absl::Span<const int64_t> indices = Numbers(input);
    if (indices.size() != count)
      return MakeFault(v1::REASON_INDEX, input, "one index for each", indices.size(), count);
    const int64_t size = feature_.index_sizes[input - 1];
    if (std::ranges::any_of(
            indices, [&](int64_t i) { return i < 0 || (size >= 0 && i >= size) || !Spend(1); }))
      return MakeFault(v1::REASON_INDEX, input, "indices from 0 to below the feature's size", count,
                       count);
  }
  if (feature_.needs_sorting && count > 1 && !SortSparse(count)) stopped_ = true;
  return std::nullopt;
}

bool Shaper::SortSparse(size_t count) {
  std::array<const int64_t*, kMaxRank> indices{};
  const size_t rank = columns_.size() - 1;
  for (size_t dim = 0; dim < rank; ++dim) indices[dim] = Numbers(dim + 1).data();
  if (!sorter_.FindOrder({indices.data(), rank}, count, meter_)) return false;
  for (size_t input = 0; input < columns_.size(); ++input) {
    const size_t width = input == 0 ? width_ : sizeof(int64_t);
    if (!sorter_.Reorder(columns_[input].values.data() + ranges_[input].start * width, width,
                         meter_))
      return false;
  }
  return true;
}

absl::Span<const int64_t> Shaper::Numbers(size_t input) const {
  return columns_[input].values.as<const int64_t>().subspan(ranges_[input].start,
                                                            ranges_[input].size);
}

Fault Shaper::MakeFault(v1::Reason reason, size_t input, const char* rule, size_t found,
                        size_t expected) const {
  return {.reason = reason,
          .input = feature_.first_input + input,
          .found = found,
          .expected = expected,
          .damage = {rule}};
}

bool Shaper::AddRow(LevelBuilder& level, size_t row, size_t length) {
  stopped_ = !Spend(Meter::kStep) || !level.AddRow(row, length, meter_.allowance());
  return !stopped_;
}

}  // namespace exparse

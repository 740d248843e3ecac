#include "core/decode/column_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/decode/value_statistics.h"

namespace exparse {

using Decode = Program::Decode;

void ColumnReader::Start(const BatchJob& job, Meter& meter, FaultLog& faults,
                         Statistics& statistics) {
  program_ = &job.program;
  kernels_ = job.kernels;
  destinations_ = job.output.tensors.data();
  meter_ = &meter;
  faults_ = &faults;
  statistics_ = &statistics;
  lists_.Start(job.program, job.kernels, statistics.general_entries);
  counting_ = !statistics.features.empty();
  observing_all_ = !statistics.moments.empty();
}

// Inlined into the loop over columns, whose cost per column is most of a small batch's.
[[gnu::always_inline]] inline bool ColumnReader::ReadExact(const Program::Column& column,
                                                           size_t index, const Units& units,
                                                           char* out, FeatureCounts& counts) {
  const size_t count = units.cells.count;
  const bool by_kernel = kernels_ != nullptr && column.decode == Decode::kPlain && column.count > 0;
  ExactTask task{{units.cells.first, units.cells.stride, count}, units.tally, column.count, out,
                 column.required ? nullptr : column.fill.data(), meter_};
  size_t declined = 0;
  for (size_t unit = 0; unit < count; ++unit, ++declined) {
    if (by_kernel) unit = kernels_->exact[static_cast<size_t>(column.kind)](task, unit);
    if (ABSL_PREDICT_TRUE(unit == count)) break;
    if (!ReadDeclinedExact(index, units, unit, out, counts)) return false;
  }
  counts.missing += task.missing;
  counts.values += (count - declined - task.missing) * column.count;
  const size_t bytes = count * column.count * column.width;
  if (ABSL_PREDICT_FALSE(NeedsObserving(column, {out, task.known_finite == count ? 0 : bytes})) &&
      !ObserveExact(index, units, out, counts)) {
    return false;
  }
  return meter_->Spend(Meter::kStep + bytes);
}

bool ColumnReader::ReadRecords(const Units& table, absl::Span<StagedColumn> staged) {
  Units units = table;
  const absl::Span<const Program::Column> columns =
      program_->columns().first(program_->outer().end_column);
  for (size_t index = 0; index < columns.size(); ++index) {
    const Program::Column& column = columns[index];
    units.cells.first = table.cells.first + column.slot;
    units.tally = table.tally;
    if (ABSL_PREDICT_FALSE(!column.tallied)) {
      units.tally = unused_tally();
      if (faults_->any()) DropUnaffordableCells(units);
    }
    if (column.in_place) {
      char* out = destinations_[column.tensor].content + table.record * column.count * column.width;
      if (!ReadExact(column, index, units, out, CountsOf(column))) return false;
    } else if (!Read(index, units, staged[index], CountsOf(column))) {
      return false;
    }
  }
  ForgetSharedLists();
  return true;
}

// For a key that an earlier column has read.
void ColumnReader::DropUnaffordableCells(const Units& units) {
  for (size_t unit = 0; unit < units.cells.count; ++unit) {
    if (!faults_->Afford(units.record + unit, CellsToReread(units.cells[unit])))
      units.cells[unit] = {};
  }
}

bool ColumnReader::Read(size_t index, const Units& units, StagedColumn& staged,
                        FeatureCounts& counts) {
  const Program::Column& column = program_->columns()[index];
  if (!column.exact) return ReadVariable(index, units, staged, counts);
  Allowance& allowance = meter_->allowance();
  // Steps and items with no elements are charged too, so that the limit on memory bounds time.
  if (column.count == 0 && units.nested && !allowance.Take(units.cells.count * kLeastRowBytes))
    return false;
  char* out =
      staged.values.Extend<char>(units.cells.count * column.count * column.width, allowance);
  return out != nullptr && ReadExact(column, index, units, out, counts);
}

bool ColumnReader::Check(size_t index, const Units& units) {
  for (size_t unit = 0; unit < units.cells.count; ++unit) {
    if (!ReadDeclinedExact(index, units, unit, nullptr, unused_counts_)) return false;
  }
  return true;
}

// Defaults must not count. Nearly every missing unit is an empty cell, and any other
// looks like the fill, so only those need decoding again to be sure.
bool ColumnReader::ObserveExact(size_t index, const Units& units, const char* out,
                                FeatureCounts& counts) {
  const Program::Column& column = program_->columns()[index];
  const size_t unit_bytes = column.count * column.width;
  for (size_t unit = 0; unit < units.cells.count && unit_bytes > 0; ++unit, out += unit_bytes) {
    if (units.cells[unit].size == 0) continue;
    const bool like_fill = std::memcmp(out, column.fill.data(), column.width) == 0;
    const Outcome outcome = like_fill ? ReadCell(index, units, unit) : Outcome::kValues;
    if (outcome == Outcome::kStopped) return false;
    if (outcome == Outcome::kValues && !Observe(column, {out, unit_bytes}, counts)) return false;
  }
  return true;
}

bool ColumnReader::ReadDeclinedExact(size_t index, const Units& units, size_t unit, char* out,
                                     FeatureCounts& counts) {
  const Program::Column& column = program_->columns()[index];
  const size_t bytes = column.count * column.width;
  const Outcome outcome = ReadCell(index, units, unit);
  const std::string_view elements = lists_.elements();
  if (outcome == Outcome::kValues && elements.size() == bytes) {
    units.tally[unit] += static_cast<uint32_t>(column.count);
    counts.values += column.count;
    if (column.count == 0) ++counts.empty;
    return out == nullptr || meter_->Copy(out + unit * bytes, elements.data(), bytes);
  }
  if (outcome == Outcome::kValues) {
    Refuse(index, units, unit,
           {.reason = v1::REASON_SHAPE,
            .found = elements.size() / column.width,
            .expected = column.count});
  } else if (outcome == Outcome::kMissing) {
    ++counts.missing;
    // A step with no kind is there, but short of values.
    const bool is_step = units.nested && program_->kind() == RecordKind::kSequenceExample;
    if (column.required) {
      Refuse(index, units, unit,
             {.reason = is_step ? v1::REASON_SHAPE : v1::REASON_MISSING, .expected = column.count});
    }
  }
  return outcome != Outcome::kStopped &&
         (out == nullptr || Repeat(column.fill, bytes, out + unit * bytes, *meter_));
}

bool ColumnReader::ReadVariable(size_t index, const Units& units, StagedColumn& staged,
                                FeatureCounts& counts) {
  const Program::Column& column = program_->columns()[index];
  const size_t start = staged.values.size();
  int64_t* ends = staged.units.AddRows(units.cells.count, meter_->allowance());
  if (ends == nullptr) return false;
  const bool by_kernel = kernels_ != nullptr && column.decode == Decode::kPlain;
  VariableTask task{{units.cells.first, units.cells.stride, units.cells.count},
                    units.tally,
                    &staged.values,
                    meter_,
                    ends,
                    column.tallied};
  for (size_t unit = 0; unit < units.cells.count; ++unit) {
    if (by_kernel) unit = kernels_->variable[static_cast<size_t>(column.kind)](task, unit);
    if (unit == units.cells.count) break;
    const Outcome outcome = ReadCell(index, units, unit);
    if (outcome == Outcome::kStopped) return false;
    if (outcome == Outcome::kMissing) ++task.missing;
    if (outcome == Outcome::kValues) {
      const std::string_view elements = lists_.elements();
      char* out = staged.values.Extend<char>(elements.size(), meter_->allowance());
      if (out == nullptr || !meter_->Copy(out, elements.data(), elements.size())) return false;
      units.tally[unit] += static_cast<uint32_t>(elements.size() / column.width);
      if (elements.empty()) ++task.empty;
    }
    ends[unit] = static_cast<int64_t>(staged.values.size() / column.width);
  }
  counts.missing += task.missing;
  (column.empty_as_missing ? counts.missing : counts.empty) += task.empty;
  counts.values += static_cast<uint64_t>(ends[units.cells.count - 1] - ends[-1]);
  const std::string_view values = staged.values.view().substr(start);
  if (NeedsObserving(column, values) && !Observe(column, values, counts)) return false;
  return meter_->Spend(units.cells.count * Meter::kStep + values.size());
}

ColumnReader::Outcome ColumnReader::ReadCell(size_t index, const Units& units, size_t unit) {
  const Outcome outcome = lists_.Read(program_->columns()[index], units.cells[unit], units.bounds);
  if (outcome == Outcome::kFault) Refuse(index, units, unit, lists_.fault());
  return outcome;
}

void ColumnReader::Refuse(size_t index, const Units& units, size_t unit, Fault fault) {
  fault.column = index;
  fault.record = units.nested ? units.record : units.record + unit;
  if (units.nested) fault.step = units.first_step + unit;
  if (const absl::Span<const size_t> starts = units.list_starts; !starts.empty()) {
    const size_t* start = std::upper_bound(starts.begin(), starts.end(), unit) - 1;
    fault.record += static_cast<size_t>(start - starts.begin());
    fault.step = unit - *start;
  }
  faults_->Add(fault);
}

// Values longer than a few slices are left for Observe to look at.
inline bool ColumnReader::NeedsObserving(const Program::Column& column,
                                         std::string_view values) const {
  if (observing_all_) return column.is_values && column.dtype != v1::DATA_TYPE_STRING;
  if (!IsFloating(column.dtype) || !counting_) return false;
  if (values.empty()) return false;
  return column.dtype != v1::DATA_TYPE_FLOAT32 || kernels_ == nullptr ||
         values.size() > 4 * Meter::kSlice ||
         !kernels_->all_finite(reinterpret_cast<const float*>(values.data()),
                               values.size() / sizeof(float));
}

bool ColumnReader::Observe(const Program::Column& column, std::string_view values,
                           FeatureCounts& counts) {
  const size_t width = column.width;
  return meter_->InSlices(values.size() / width, width, [&](size_t first, size_t end) {
    const std::string_view slice = values.substr(first * width, (end - first) * width);
    if (!NeedsObserving(column, slice)) return;
    ObserveValues(column.dtype, slice, program_->features()[column.feature].spec->range(), counts,
                  observing_all_ ? &statistics_->moments[column.feature] : nullptr);
  });
}

}  // namespace exparse

#include "core/decode/column_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/decode/value_statistics.h"

namespace exparse {

using Input = Program::Input;

namespace {

void Clear(absl::Span<ScalarCell> scalars) {
  scalars[0] = {};
  if (scalars.size() > 1)
    std::memset(static_cast<void*>(scalars.data()), 0, scalars.size() * sizeof(ScalarCell));
}

}  // namespace

bool ColumnReader::Start(const BatchJob& job, Meter& meter, FaultLog& faults,
                         Statistics& statistics, absl::Span<StagedColumn> columns,
                         Inheritance& inheritance) {
  program_ = &job.program;
  kernels_ = job.kernels;
  destinations_ = job.output.tensors.data();
  meter_ = &meter;
  faults_ = &faults;
  statistics_ = &statistics;
  columns_ = columns;
  inheritance_ = &inheritance;
  lists_.Start(job.program, job.kernels, statistics.general_entries);
  counting_ = !statistics.features.empty();
  stopped_ = false;
  marked_.clear();
  if (!job.allowance.Fit(presence_, columns.size())) return false;
  presence_.assign(columns.size(), {});
  return true;
}

inline char* ColumnReader::PlaceOf(const Input& input, size_t record) const {
  return destinations_[program_->features()[input.feature].outputs.values].content +
         record * input.count * input.width;
}

inline bool ColumnReader::WantsAllValues(const Input& input) const {
  return !statistics_->moments.empty() || program_->features()[input.feature].range.has_value();
}

// The usual case of ReadScalars, at little cost for each column, which is most of a small batch's.
// It clears the scalars and returns true, unless they have a fault or need to be observed.
inline bool ColumnReader::SpreadScalars(const ScalarPlace& place, absl::Span<ScalarCell> scalars,
                                        size_t record, uint32_t* tally) {
  if (!place.is_plain || !statistics_->moments.empty()) return false;
  const size_t width = place.kind == ListKind::kFloat ? sizeof(float) : sizeof(int64_t);
  const ScalarCounts counts = kernels_->spread[static_cast<size_t>(place.kind)](
      scalars, place.fill.data(), destinations_[place.tensor].content + record * width, tally);
  if ((place.required && counts.present < scalars.size()) || (counting_ && !counts.all_finite)) {
    for (size_t row = 0; tally != nullptr && row < scalars.size(); ++row)
      tally[row] -= scalars[row].present() ? 1 : 0;
    return false;
  }
  presence_[place.input].found += counts.present;
  Clear(scalars);
  return true;
}

// `scalars` are those of the units, if the slot has any.
inline bool ColumnReader::ReadSlot(const CellTable& table, size_t slot, Units units,
                                   absl::Span<ScalarCell> scalars) {
  const absl::Span<const uint32_t> readers = table.scope().readers(slot);
  if (!scalars.empty()) {
    if (Afford(program_->inputs()[readers[0]], units) && !ReadScalars(readers[0], units, scalars))
      return false;
    Clear(scalars);
    return true;
  }
  for (const uint32_t index : readers) {
    if (!Read(index, units)) return false;
    units.tally = nullptr;
  }
  ForgetSharedLists();
  return true;
}

// Reads each run of records that have the key as if it were a whole block, so the others are never
// seen to lack it.
bool ColumnReader::ReadOverrides(CellTable& table, size_t slot, const Units& units) {
  const absl::Span<ScalarCell> scalars =
      table.IsScalar(slot) ? table.scalars(slot) : absl::Span<ScalarCell>();
  const size_t cells = units.cells.size();
  std::array<uint32_t, kEveryRow.size()> rows;
  for (size_t row = 0, cell = 0; row < units.count; ++row) {
    if (scalars.empty()) row = cell < cells ? units.rows[cell] : units.count;
    const size_t first = row;
    const size_t first_cell = cell;
    for (; row < units.count && row - first < kEveryRow.size(); ++row) {
      if (cell < cells && units.rows[cell] == row) {
        rows[cell++ - first_cell] = static_cast<uint32_t>(row - first);
      } else if (scalars.empty() || !scalars[row].present()) {
        break;
      }
    }
    if (row == first) continue;
    Units run = units;
    run.count = row-- - first;
    run.first_row += first;
    run.record += first;
    if (run.tally != nullptr) run.tally += first;
    run.cells = units.cells.subspan(first_cell, cell - first_cell);
    run.rows = rows.data();
    if (!inheritance_->AddOverrides(slot, run.first_row, {kEveryRow.data(), run.count}) ||
        !ReadSlot(table, slot, run, scalars.empty() ? scalars : scalars.subspan(first, run.count)))
      return false;
  }
  return true;
}

bool ColumnReader::ReadTable(CellTable& table, Units units) {
  if (!counting_) units.tally = nullptr;
  for (const uint32_t slot : table.SlotsToRead()) {
    const CellTable::Run run = table.Take(slot);
    const bool is_covered = !units.nested && inheritance_->Covers(slot);
    if (run.cells.empty() && !units.nested && !is_covered && table.IsScalar(slot) &&
        SpreadScalars(table.scope().scalars[slot], table.scalars(slot), units.record, units.tally))
      continue;
    units.cells = run.cells;
    units.rows = run.rows;
    if (!(is_covered
              ? ReadOverrides(table, slot, units)
              : ReadSlot(table, slot, units,
                         table.IsScalar(slot) ? table.scalars(slot) : absl::Span<ScalarCell>())))
      return false;
  }
  const size_t work = table.rows() * table.scope().always_read.size();
  table.EndBlock();
  return meter_->Spend(work);
}

// Charges bad records' grace for one more input, and drops the cells that it does not cover.
// Returns false if it covers none of `units`.
inline bool ColumnReader::Afford(const Input& input, const Units& units) {
  if (ABSL_PREDICT_TRUE(!faults_->any())) return true;
  const auto to_reread = [](const Cell& cell) { return cell.bytes() / (2 * Meter::kStep); };
  if (!units.nested) {
    for (size_t i = 0; !input.tallied && i < units.cells.size(); ++i) {
      if (!faults_->Afford(units.record + units.rows[i], to_reread(units.cells[i])))
        units.cells[i] = {};
    }
    return true;
  }
  size_t cells = input.required || input.scalar ? units.count : units.cells.size();
  for (size_t i = 0; input.shared && i < units.cells.size(); ++i)
    cells += to_reread(units.cells[i]);
  return faults_->Afford(units.record, cells);
}

bool ColumnReader::Read(size_t index, const Units& units) {
  const Input& input = program_->inputs()[index];
  if (!input.exact && units.cells.empty()) return true;
  if (!Afford(input, units)) return true;
  return input.exact ? ReadExact(index, units) : ReadVariable(index, units);
}

bool ColumnReader::ReadScalars(size_t index, const Units& units, absl::Span<ScalarCell> scalars) {
  const Input& input = program_->inputs()[index];
  const Program::Feature& feature = program_->features()[input.feature];
  const auto kind = static_cast<size_t>(input.kind);
  StagedColumn& staged = columns_[index];
  Allowance& allowance = meter_->allowance();
  if (!units.cells.empty() && !CompleteScalars(index, units, scalars)) return false;

  ScalarCounts counts{0, /*all_finite=*/false};
  if (feature.in_place) {
    counts = kernels_->spread[kind](scalars, feature.fill.data(), PlaceOf(input, units.record),
                                    units.tally);
  }
  // Statistics must not count defaults, so they too need the values alone.
  if (!feature.in_place || (counting_ && (!counts.all_finite || WantsAllValues(input)))) {
    scratch_values_.Resize(0);
    Buffer& values = feature.in_place ? scratch_values_ : staged.values;
    if (!values.Reserve(units.count * input.width, allowance)) return false;
    counts.present = kernels_->pack[kind](scalars, values.end(), scratch_rows_.data());
    const std::string_view packed(values.end(), counts.present * input.width);
    values.Resize(values.size() + packed.size());
    if (!Observe(input, packed, /*known_finite=*/false)) return false;
  }
  if (!feature.in_place) {
    const absl::Span<const uint32_t> rows(scratch_rows_.data(), counts.present);
    if (!staged.units.AddRows(units.first_row, rows, allowance)) return false;
    for (size_t i = 0; units.tally != nullptr && i < rows.size(); ++i) ++units.tally[rows[i]];
  }
  presence_[index].found += counts.present;
  if (input.required && counts.present < units.count && units.cells.empty() &&
      !CompleteScalars(index, units, scalars))
    return false;
  return meter_->Spend(Meter::kStep + units.count * input.width);
}

// Adds the values that the scan could not read, and refuses the units that lack a required one.
bool ColumnReader::CompleteScalars(size_t index, const Units& units,
                                   absl::Span<ScalarCell> scalars) {
  const Input& input = program_->inputs()[index];
  for (size_t unit = 0, cell = 0; unit < units.count && !stopped_; ++unit) {
    const bool logged = cell < units.cells.size() && units.rows[cell] == unit;
    cell += logged ? 1 : 0;
    if (scalars[unit].present()) continue;
    if (const char* element = logged ? ReadExactCell(index, units, cell - 1) : nullptr) {
      scalars[unit] = ScalarCell::Of(input.kind, element);
    } else if (input.required) {
      Refuse(index, units, unit, {.reason = v1::REASON_MISSING, .expected = 1});
    }
  }
  return !stopped_;
}

// It takes the cells in runs. In place, a run is of consecutive records. Otherwise it is short
// enough that room can be made for it before its cells are checked.
bool ColumnReader::ReadExact(size_t index, const Units& units) {
  const Input& input = program_->inputs()[index];
  const bool in_place = program_->features()[input.feature].in_place;
  StagedColumn& staged = columns_[index];
  Allowance& allowance = meter_->allowance();
  const size_t bytes = input.count * input.width;
  const size_t cells = units.cells.size();
  const bool all_there = cells == units.count;
  // Steps with no elements are charged too, so that the limit on memory bounds time.
  if (bytes == 0 && IsStep(units) && !faults_->any() && !allowance.Take(cells * kLeastRowBytes))
    return false;

  size_t next_unit = 0;  // The units before this one are done.
  for (size_t first = 0, end = 0; first < cells;) {
    if (first >= end) {
      end = in_place || bytes * cells <= Meter::kSlice
                ? cells
                : std::min(cells, first + Meter::kSlice / bytes + 1);
      if (!all_there) {
        const size_t most = std::exchange(end, first + 1);
        while (end < most && units.rows[end] == units.rows[end - 1] + 1) ++end;
      }
    }
    const size_t unit = units.rows[first];
    if (unit > next_unit && !HandleMissing(index, units, next_unit, unit)) return false;
    if (!in_place && !staged.values.Reserve((end - first) * bytes, allowance)) return false;
    const size_t done =
        DecodeExact(index, units, first, end,
                    in_place ? PlaceOf(input, units.record + unit) : staged.values.end());
    if (stopped_) return false;
    // After a fault the chunk fails or starts over, and a few bytes can stand for many values.
    if (!in_place && !faults_->any()) {
      staged.values.Resize(staged.values.size() + done * bytes);
      if (!staged.units.AddRows(units.first_row + unit, done, allowance)) return false;
    }
    for (size_t i = 0; units.tally != nullptr && i < done; ++i)
      units.tally[unit + i] += static_cast<uint32_t>(input.count);
    if (!IsStep(units)) {
      presence_[index].found += done;
      presence_[index].empty += bytes == 0 ? done : 0;
    }
    next_unit = unit + done;
    first = std::min(first + done + 1, end);
  }
  return (next_unit == units.count || HandleMissing(index, units, next_unit, units.count)) &&
         meter_->Spend(Meter::kStep);
}

size_t ColumnReader::DecodeExact(size_t index, const Units& units, size_t first, size_t end,
                                 char* out) {
  const Input& input = program_->inputs()[index];
  const size_t bytes = input.count * input.width;
  const bool by_kernel = kernels_ != nullptr && input.is_plain() && bytes > 0;
  ExactTask task{{&units.cells[first], end - first}, input.count, out, meter_};
  size_t done = 0;
  for (; done < task.cells.size(); ++done) {
    if (by_kernel) done = kernels_->exact[static_cast<size_t>(input.kind)](task, done);
    if (ABSL_PREDICT_TRUE(done == task.cells.size())) break;
    const char* elements = ReadExactCell(index, units, first + done);
    if (elements == nullptr || !meter_->Copy(out + done * bytes, elements, bytes)) break;
  }
  stopped_ |= !Observe(input, {out, done * bytes}, task.known_finite == done) ||
              !meter_->Spend(done * bytes);
  return done;
}

const char* ColumnReader::ReadExactCell(size_t index, const Units& units, size_t cell) {
  const Input& input = program_->inputs()[index];
  if (ReadCell(index, units, cell) != Outcome::kValues) return nullptr;
  const std::string_view elements = lists_.elements();
  if (elements.size() == input.count * input.width)
    return elements.empty() ? kNothing.data() : elements.data();
  Refuse(index, units, units.rows[cell],
         {.reason = v1::REASON_SHAPE,
          .found = elements.size() / input.width,
          .expected = input.count});
  return nullptr;
}

// For units of an exact input that gave no values. One that has a fault already gets no other.
bool ColumnReader::HandleMissing(size_t index, const Units& units, size_t first_unit,
                                 size_t end_unit) {
  const Input& input = program_->inputs()[index];
  const Program::Feature& feature = program_->features()[input.feature];
  // A step with no kind is there, but is short of values.
  const v1::Reason reason = IsStep(units) ? v1::REASON_SHAPE : v1::REASON_MISSING;
  for (size_t unit = first_unit; input.required && unit < end_unit; ++unit)
    Refuse(index, units, unit, {.reason = reason, .expected = input.count});
  const size_t bytes = (end_unit - first_unit) * input.count * input.width;
  return !feature.in_place ||
         Repeat(feature.fill, bytes, PlaceOf(input, units.record + first_unit), *meter_);
}

bool ColumnReader::ReadVariable(size_t index, const Units& units) {
  const Input& input = program_->inputs()[index];
  StagedColumn& staged = columns_[index];
  Allowance& allowance = meter_->allowance();
  const size_t cells = units.cells.size();
  const size_t start = staged.values.size();
  int64_t* ends = staged.units.AddRows(units.first_row, {units.rows, cells}, allowance)
                      ? staged.units.AddEnds(cells, allowance)
                      : nullptr;
  if (ends == nullptr) return false;
  const bool by_kernel = kernels_ != nullptr && input.is_plain();
  VariableTask task{units.cells, &staged.values, meter_, ends, input.tallied};
  for (size_t cell = 0; cell < cells; ++cell) {
    if (by_kernel) cell = kernels_->variable[static_cast<size_t>(input.kind)](task, cell);
    if (cell == cells) break;
    const Outcome outcome = ReadCell(index, units, cell);
    if (outcome == Outcome::kStopped) return false;
    if (outcome == Outcome::kMissing) ++task.missing;
    if (outcome == Outcome::kValues) {
      const std::string_view elements = lists_.elements();
      char* out = staged.values.Extend<char>(elements.size(), allowance);
      if (out == nullptr || !meter_->Copy(out, elements.data(), elements.size())) return false;
      if (elements.empty()) ++task.empty;
    }
    ends[cell] = static_cast<int64_t>(staged.values.size() / input.width);
  }
  const int64_t* const starts = ends - 1;
  for (size_t i = 0; units.tally != nullptr && i < cells; ++i)
    units.tally[units.rows[i]] += static_cast<uint32_t>(ends[i] - starts[i]);
  const size_t absent = task.missing + (input.empty_as_missing ? task.empty : 0);
  if (absent > 0 && program_->for_table() && !NoteAbsentCells(index, units, ends)) return false;
  if (!IsStep(units)) {
    presence_[index].found += cells - absent;
    presence_[index].empty += input.empty_as_missing ? 0 : task.empty;
  }
  MarkForShaping(input.feature);
  const std::string_view values = staged.values.view().substr(start);
  return Observe(input, values, /*known_finite=*/false) &&
         meter_->Spend(cells * Meter::kStep + values.size());
}

bool ColumnReader::NoteAbsentCells(size_t index, const Units& units, const int64_t* ends) {
  for (size_t i = 0; i < units.cells.size(); ++i, ++ends) {
    if (ends[0] != ends[-1]) continue;
    const Outcome outcome = lists_.Convert(program_->inputs()[index], units.cells[i], units.bounds);
    const auto row = static_cast<int64_t>(units.first_row + units.rows[i]);
    if (outcome == Outcome::kStopped ||
        (outcome == Outcome::kMissing && !columns_[index].absent.Append(row, meter_->allowance())))
      return false;
  }
  return true;
}

void ColumnReader::MarkForShaping(size_t feature) {
  const Program::Feature& info = program_->features()[feature];
  if (info.needs_shaping && !std::exchange(columns_[info.first_input].awaits_shaping, true))
    marked_.push_back(feature);
}

absl::Span<const size_t> ColumnReader::TakeMarked() {
  taken_ = marked_;
  marked_.clear();
  std::ranges::sort(taken_);
  for (const size_t feature : taken_)
    columns_[program_->features()[feature].first_input].awaits_shaping = false;
  return taken_;
}

ColumnReader::Outcome ColumnReader::ReadCell(size_t index, const Units& units, size_t cell) {
  const Outcome outcome = lists_.Read(program_->inputs()[index], units.cells[cell], units.bounds);
  if (outcome == Outcome::kFault) Refuse(index, units, units.rows[cell], lists_.fault());
  stopped_ |= outcome == Outcome::kStopped;
  return outcome;
}

void ColumnReader::Refuse(size_t index, const Units& units, size_t unit, Fault fault) {
  fault.input = index;
  fault.record = units.nested ? units.record : units.record + unit;
  if (units.nested) fault.step = units.first_step + unit;
  if (const absl::Span<const size_t> starts = units.list_starts; !starts.empty()) {
    const size_t* start = std::upper_bound(starts.begin(), starts.end(), unit) - 1;
    fault.record += units.list_records[start - starts.begin()] - units.list_records[0];
    fault.step = unit - *start;
  }
  faults_->Add(fault);
}

bool ColumnReader::Observe(const Input& input, std::string_view values, bool known_finite) {
  if (!counting_ || !input.is_values || input.dtype == v1::DATA_TYPE_STRING) return true;
  const bool wants_all = WantsAllValues(input);
  if (!wants_all && (known_finite || !IsFloating(input.dtype))) return true;
  const bool may_skip = !wants_all && input.dtype == v1::DATA_TYPE_FLOAT32 && kernels_ != nullptr;
  const size_t width = input.width;
  return meter_->InSlices(values.size() / width, width, [&](size_t first, size_t end) {
    const std::string_view slice = values.substr(first * width, (end - first) * width);
    if (may_skip && kernels_->all_finite(reinterpret_cast<const float*>(slice.data()), end - first))
      return;
    ObserveValues(input.dtype, slice,
                  program_->features()[input.feature].range.value_or(Program::Range()),
                  statistics_->features[input.feature],
                  statistics_->moments.empty() ? nullptr : &statistics_->moments[input.feature]);
  });
}

}  // namespace exparse

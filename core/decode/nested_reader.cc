#include "core/decode/nested_reader.h"

#include <algorithm>
#include <utility>

namespace exparse {

bool NestedReader::Start(const Parts& parts) {
  parts_ = parts;
  const Program& program = parts.job->program;
  if (program.kind() == RecordKind::kExample) return true;
  max_rows_ = RowsPerTable(program, program.inner());
  if (program.kind() == RecordKind::kSequenceExample)
    max_rows_ = std::min(max_rows_, parts.job->records.size());
  const size_t cells = max_rows_ * (program.inner().keys.size() + 1);
  if (!parts.job->allowance.Fit(cells_, cells)) return false;
  cells_.resize(std::max(cells, cells_.size()));
  return items_.Reset(parts.job->allowance);
}

bool NestedReader::Read(size_t first, absl::Span<const std::string_view> records) {
  const bool has_items = parts_.job->program.kind() == RecordKind::kExampleList;
  for (size_t row = 0; row < records.size() && !parts_.faults->IsMoot(first + row);
       row += has_items ? 1 : max_rows_) {
    const bool read = has_items ? ReadItems(first + row, records[row])
                                : ReadFeatureLists(first + row, records.subspan(row, max_rows_));
    if (!read || parts_.faults->stopped()) return false;
  }
  return true;
}

bool NestedReader::ReadGroup(size_t index, const Units& units, FeatureCounts& counts) {
  const Program::Column& column = parts_.job->program.columns()[index];
  if (parts_.faults->IsBad(units.record)) {
    size_t cells = units.cells.count;
    for (size_t unit = 0; column.shared && unit < units.cells.count; ++unit)
      cells += CellsToReread(units.cells[unit]);
    if (!parts_.faults->Afford(units.record, cells)) return true;
    // A bad record's rows are thrown away, and two bytes of it can stand for a large one.
    if (column.exact) return parts_.reader->Check(index, units);
  }
  const uint64_t values_before = counts.values;
  if (!parts_.reader->Read(index, units, parts_.columns[index], counts)) return false;
  if (column.tallied) {
    parts_.job->output.values_per_record[units.record] +=
        static_cast<uint32_t>(counts.values - values_before);
  }
  return true;
}

bool NestedReader::EndRecord(size_t index, size_t record, size_t units) {
  StagedColumn& staged = parts_.columns[index];
  // An abandoned record has fewer staged, and the next must still find its own.
  if (parts_.faults->IsAbandoned(record) && !parts_.job->program.columns()[index].exact)
    units = staged.units.rows() - staged.records.total();
  return parts_.bounds.meter->Spend(Meter::kStep) &&
         staged.records.AddRow(units, parts_.job->allowance);
}

bool NestedReader::ReadFeatureLists(size_t first, absl::Span<const std::string_view> records) {
  const Program::Scope& scope = parts_.job->program.inner();
  const MapScanner scanner(scope.keys, parts_.job->kernels);
  const size_t stride = scanner.row_size();
  for (size_t row = 0; row < records.size(); ++row) {
    const bool abandoned = parts_.faults->IsAbandoned(first + row);
    parts_.scanner->Scan(scanner, abandoned ? std::string_view() : records[row], {0, wire::kField2},
                         parts_.bounds, first + row, &cells_[row * stride]);
  }
  for (size_t slot = 0; slot < scope.keys.size(); ++slot) {
    if (parts_.faults->stopped() ||
        !ReadListsOfKey(scope.readers(slot), first, {&cells_[slot], stride, records.size()})) {
      return false;
    }
  }
  return true;
}

// Starting a column and leaving its loops cost as much as a few dozen steps do, so the short lists
// of several records are read as one group. Such a list would be one group by itself too, and its
// record is good so far, so grouping changes no record's faults or grace.
bool NestedReader::ReadListsOfKey(Readers readers, size_t first, CellRun lists) {
  // Room for a group is taken before its steps are checked.
  constexpr size_t kMaxStepBytes = Meter::kSlice / kMaxSteps;
  const Kernels* kernels = parts_.job->kernels;
  const Program::Column& column = parts_.job->program.columns()[readers[0]];
  // A list's values are tallied from its steps, so none of them may take a default.
  const bool may_group = kernels != nullptr && lists.count > 1 && !column.shared &&
                         (column.required || !column.exact) &&
                         column.count * column.width <= kMaxStepBytes;
  // Once a list proves too long, none of that size is tried, or each would be split twice.
  size_t too_long = may_group ? Meter::kSlice : 0;
  for (size_t row = 0; row < lists.count && !parts_.faults->IsMoot(first + row);) {
    size_t count = 0;
    for (size_t steps = 0; row + count < lists.count && steps + kMaxUnits <= kMaxSteps; ++count) {
      const Cell list = lists[row + count];
      if (list.size >= too_long || parts_.faults->IsBad(first + row + count)) break;
      if (!SplitShortList(lists, row + count, steps)) {
        too_long = list.size;
        break;
      }
      list_starts_[count + 1] = steps;
    }
    const bool read =
        count > 0 ? ReadShortLists(readers[0], first + row, {&lists[row], lists.stride, count})
                  : ReadFeatureList(readers, first + row, lists[row]);
    if (!read) return false;
    row += std::max<size_t>(count, 1);
  }
  return true;
}

// Adds the list's steps to the `steps` in `steps_`. False unless they are plain and few.
inline bool NestedReader::SplitShortList(CellRun lists, size_t row, size_t& steps) {
  constexpr size_t kPrefetchLists = 2;
  const Cell list = lists[row];
  const Cell later = lists[std::min(row + kPrefetchLists, lists.count - 1)];
  const char* const end = list.data + list.size;
  return parts_.job->kernels->split_steps(list.data, end, steps_.data(), steps + kMaxUnits, steps,
                                          Ahead(list.data, later.data)) == end;
}

// Their steps are in `steps_`.
bool NestedReader::ReadShortLists(size_t index, size_t first, CellRun lists) {
  const Program::Column& column = parts_.job->program.columns()[index];
  StagedColumn& staged = parts_.columns[index];
  const size_t rows_before = staged.units.rows();
  const Units units{{steps_.data(), 1, list_starts_[lists.count]},
                    first,
                    /*nested=*/true,
                    0,
                    parts_.bounds.Inner(4),
                    parts_.reader->unused_tally(),
                    {list_starts_.data(), lists.count + 1}};
  FeatureCounts seen;
  if (units.cells.count > 0 && !parts_.reader->Read(index, units, staged, seen)) return false;
  CountSteps(column, seen);
  const auto values_before = [&](size_t step) {
    return column.exact ? step * column.count : staged.units.start(rows_before + step);
  };
  for (size_t row = 0; row < lists.count; ++row) {
    const size_t start = list_starts_[row];
    const size_t end = list_starts_[row + 1];
    parts_.job->output.values_per_record[first + row] +=
        static_cast<uint32_t>(values_before(end) - values_before(start));
    if (!EndFeatureList(index, first + row, lists[row], end - start, {})) return false;
  }
  return true;
}

// However many columns read the list, it is walked once.
bool NestedReader::ReadFeatureList(Readers readers, size_t record, const Cell& list) {
  const Kernels* kernels = parts_.job->kernels;
  const wire::Bounds bounds = parts_.bounds.Inner(3);
  Units units{{steps_.data(), 1, 0},        record, /*nested=*/true, 0, bounds.Inner(),
              parts_.reader->unused_tally()};
  size_t& pending = units.cells.count;
  const wire::Damage damage = list.ForEachPart(bounds, [&](std::string_view part) -> wire::Damage {
    const char* const end = part.data() + part.size();
    for (const char* p = part.data(); p != end && !parts_.faults->IsAbandoned(record);) {
      // A group is at most a slice and one step.
      const char* const limit = p + std::min(static_cast<size_t>(end - p), Meter::kSlice);
      while (p < limit && pending < kMaxUnits) {
        if (kernels != nullptr)
          p = kernels->split_steps(p, limit, steps_.data(), kMaxUnits, pending, kPrefetchAhead);
        if (p == limit || pending == kMaxUnits) break;
        wire::Reader fields({p, static_cast<size_t>(end - p)}, bounds);
        if (!fields.Next()) return fields.damage();
        if (fields.tag() == wire::kField1)
          steps_[pending++] = {fields.bytes().data(), fields.bytes().size()};
        p = fields.position();
      }
      if (!ReadSteps(readers, units)) return {wire::kStopped};
    }
    return {};
  });
  if (damage.what == wire::kStopped || !ReadSteps(readers, units)) return false;
  return std::all_of(readers.begin(), readers.end(), [&](size_t index) {
    return EndFeatureList(index, record, list, units.first_step, damage);
  });
}

bool NestedReader::ReadSteps(Readers readers, Units& units) {
  if (units.cells.count == 0) return true;
  for (const size_t index : readers) {
    FeatureCounts seen;
    if (!ReadGroup(index, units, seen)) return false;
    CountSteps(parts_.job->program.columns()[index], seen);
  }
  parts_.reader->ForgetSharedLists();
  units.first_step += std::exchange(units.cells.count, 0);
  return true;
}

void NestedReader::CountSteps(const Program::Column& column, FeatureCounts seen) {
  seen.missing = seen.empty = 0;  // It is the list that is missing or empty, not its steps.
  parts_.reader->CountsOf(column) += seen;
}

bool NestedReader::EndFeatureList(size_t index, size_t record, const Cell& list, size_t steps,
                                  const wire::Damage& damage) {
  const Program& program = parts_.job->program;
  const Program::Column& column = program.columns()[index];
  parts_.scanner->entries().all += steps;
  const bool missing = list.absent() || (steps == 0 && column.empty_as_missing);
  FeatureCounts& counts = parts_.reader->CountsOf(column);
  counts.missing += missing ? 1 : 0;
  counts.empty += steps == 0 && !missing ? 1 : 0;
  if (damage) {
    parts_.faults->Add(
        {.reason = v1::REASON_MALFORMED, .record = record, .column = index, .damage = damage});
  } else if (missing && program.feature_infos()[column.feature].required) {
    parts_.faults->Add({.reason = v1::REASON_MISSING, .record = record, .column = index});
  }
  return EndRecord(index, record, steps);
}

bool NestedReader::ReadItems(size_t record, std::string_view bytes) {
  const Program& program = parts_.job->program;
  const Program::Scope& scope = program.inner();
  const MapScanner scanner(scope.keys, parts_.job->kernels);
  const size_t stride = scanner.row_size();
  Units units{{nullptr, stride, 0},         record, /*nested=*/true, 0, parts_.bounds.Inner(4),
              parts_.reader->unused_tally()};
  size_t& pending = units.cells.count;

  // Damage at this level was found when the context was scanned.
  wire::Reader fields(bytes, parts_.bounds);
  for (bool more = true; more && !parts_.faults->IsAbandoned(record);) {
    size_t group_bytes = 0;
    while (pending < max_rows_ && group_bytes < Meter::kSlice && (more = fields.Next())) {
      if (fields.tag() != wire::kField1) continue;
      group_bytes += fields.bytes().size();
      parts_.scanner->Scan(scanner, fields.bytes(), {0, wire::kField1}, parts_.bounds.Inner(),
                           record, &cells_[pending++ * stride]);
    }
    if (parts_.faults->stopped() || !parts_.bounds.meter->Spend(group_bytes + pending * stride))
      return false;
    for (size_t index = scope.first_column; pending > 0 && index < scope.end_column; ++index) {
      const Program::Column& column = program.columns()[index];
      units.cells.first = &cells_[column.slot];
      if (!ReadGroup(index, units, parts_.reader->CountsOf(column))) return false;
    }
    parts_.reader->ForgetSharedLists();
    units.first_step += std::exchange(pending, 0);
  }

  for (size_t index = scope.first_column; index < scope.end_column; ++index) {
    if (!EndRecord(index, record, units.first_step)) return false;
  }
  return items_.AddRow(units.first_step, parts_.job->allowance);
}

}  // namespace exparse

#include "core/decode/nested_reader.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace exparse {

bool NestedReader::Start(const Parts& parts, size_t block_rows) {
  parts_ = parts;
  const BatchJob& job = *parts.job;
  if (job.program.kind() == RecordKind::kExample) return true;
  items_.Clear();
  item_bytes_ = 0;
  const Program::Scope& scope = job.program.inner();
  const bool has_items = job.program.kind() == RecordKind::kExampleList;
  return table_.Start(scope, has_items ? scope.max_rows : block_rows, job.kernels != nullptr,
                      job.allowance);
}

bool NestedReader::Read(size_t first, absl::Span<const std::string_view> records) {
  parts_.scanner->set_ahead(kPrefetchAhead);
  if (parts_.job->program.kind() == RecordKind::kSequenceExample)
    return ReadFeatureLists(first, records);
  for (size_t row = 0; row < records.size() && !parts_.faults->IsMoot(first + row); ++row) {
    if (!ReadItems(first + row, records[row]) || parts_.faults->stopped()) return false;
  }
  return true;
}

bool NestedReader::ReadFeatureLists(size_t first, absl::Span<const std::string_view> records) {
  for (size_t row = 0; row < records.size(); ++row) {
    const bool abandoned = parts_.faults->IsAbandoned(first + row);
    parts_.scanner->Scan(table_, abandoned ? std::string_view() : records[row], {0, wire::kField2},
                         parts_.bounds, first + row);
  }
  if (parts_.faults->stopped()) return false;
  for (const uint32_t slot : table_.SlotsToRead()) {
    const CellTable::Run lists = table_.Take(slot);
    const Readers readers = table_.scope().readers(slot);
    if (readers.empty()) continue;
    const size_t key = parts_.job->program.outer().keys.size() + slot;
    if (!parts_.inheritance->Covers(key)) {
      for (const size_t index : readers) RefuseMissingLists(index, first, lists);
    } else if (!parts_.inheritance->AddOverrides(key, first - parts_.first_record,
                                                 {lists.rows, lists.cells.size()})) {
      return false;
    }
    if (!ReadListsOfKey(readers, first, lists) || parts_.faults->stopped()) return false;
  }
  table_.EndBlock();
  return true;
}

void NestedReader::RefuseMissingLists(size_t index, size_t first, CellTable::Run lists) {
  const Program& program = parts_.job->program;
  if (lists.cells.size() == table_.rows() ||
      !program.features()[program.inputs()[index].feature].list_required)
    return;
  for (size_t row = 0, list = 0; row < table_.rows(); ++row) {
    if (list < lists.cells.size() && lists.rows[list] == row) {
      ++list;
    } else {
      parts_.faults->Add({.reason = v1::REASON_MISSING, .record = first + row, .input = index});
    }
  }
}

// Starting a column and leaving its loops cost as much as a few dozen steps do, so the short lists
// of several records are read as one group. Such a list would be one group by itself too, and its
// record is good so far, so grouping changes no record's faults or grace.
bool NestedReader::ReadListsOfKey(Readers readers, size_t first, CellTable::Run lists) {
  const Program::Input& input = parts_.job->program.inputs()[readers[0]];
  const absl::Span<const Cell> cells = lists.cells;
  // A list's values are counted from its steps, so none of them may take a default.
  const bool may_group = parts_.job->kernels != nullptr && cells.size() > 1 && !input.shared &&
                         (input.required || !input.exact);
  // Once a list proves too long, none of that size is tried, or each would be split twice.
  size_t too_long = may_group ? Meter::kSlice : 0;
  for (size_t list = 0; list < cells.size() && !parts_.faults->IsMoot(first + lists.rows[list]);) {
    const size_t most = std::min(cells.size() - list, kMaxUnits);
    size_t count = 0;
    for (size_t steps = 0; count < most && steps + kMaxUnits <= kMaxSteps; ++count) {
      const size_t size = cells[list + count].size;
      if (size >= too_long || parts_.faults->IsBad(first + lists.rows[list + count])) break;
      if (!SplitShortList(cells, list + count, steps)) {
        too_long = size;
        break;
      }
      list_starts_[count + 1] = steps;
    }
    const bool read = count > 0 ? ReadShortLists(readers[0], first, {lists.rows + list, count})
                                : ReadFeatureList(readers, first + lists.rows[list], cells[list]);
    if (!read) return false;
    list += std::max<size_t>(count, 1);
  }
  return true;
}

// Adds the list's steps to the `steps` in `steps_`. Returns false unless they are plain and few.
inline bool NestedReader::SplitShortList(absl::Span<const Cell> lists, size_t list, size_t& steps) {
  constexpr size_t kPrefetchLists = 2;
  const Cell cell = lists[list];
  const Cell later = lists[std::min(list + kPrefetchLists, lists.size() - 1)];
  const char* const end = cell.data + cell.size;
  return parts_.job->kernels->split_steps(cell.data, end, steps_.data(), steps + kMaxUnits, steps,
                                          Ahead(cell.data, later.data)) == end;
}

// Their steps are in `steps_`.
bool NestedReader::ReadShortLists(size_t index, size_t first, absl::Span<const uint32_t> rows) {
  const Program::Input& input = parts_.job->program.inputs()[index];
  const StagedColumn& staged = parts_.columns[index];
  const size_t steps_before = staged.units.count();
  const size_t steps = list_starts_[rows.size()];
  const Units units{.count = steps,
                    .first_row = staged.lists.children(),
                    .record = first + rows[0],
                    .nested = true,
                    .first_step = 0,
                    .bounds = parts_.bounds.Inner(4),
                    .cells = {steps_.data(), steps},
                    .list_starts = {list_starts_.data(), rows.size() + 1},
                    .list_records = rows.data()};
  if (steps > 0 && !parts_.reader->Read(index, units)) return false;
  const Level level = staged.units.View(0);
  const auto values_before = [&](size_t step) {
    return input.exact ? step * input.count : level.start(steps_before + step);
  };
  for (size_t list = 0; list < rows.size(); ++list) {
    parts_.job->output.values_per_record[first + rows[list]] += static_cast<uint32_t>(
        values_before(list_starts_[list + 1]) - values_before(list_starts_[list]));
  }
  return EndShortLists(index, first, rows);
}

// It does what EndFeatureList would for each list, in one go unless some list has no steps.
bool NestedReader::EndShortLists(size_t index, size_t first, absl::Span<const uint32_t> rows) {
  const absl::Span<const size_t> starts(list_starts_.data(), rows.size() + 1);
  if (std::adjacent_find(starts.begin(), starts.end()) != starts.end()) {
    for (size_t list = 0; list < rows.size(); ++list) {
      if (!EndFeatureList(index, first + rows[list], starts[list + 1] - starts[list], {}))
        return false;
    }
    return true;
  }
  LevelBuilder& lists = parts_.columns[index].lists;
  Allowance& allowance = parts_.job->allowance;
  int64_t* const ends = lists.AddRows(first - parts_.first_record, rows, allowance)
                            ? lists.AddEnds(rows.size(), allowance)
                            : nullptr;
  if (ends == nullptr) return false;
  const int64_t before = ends[-1];
  for (size_t list = 0; list < rows.size(); ++list)
    ends[list] = before + static_cast<int64_t>(starts[list + 1]);
  parts_.scanner->entries().all += starts.back();
  parts_.reader->presence(index).found += rows.size();
  return parts_.bounds.meter->Spend(rows.size() * Meter::kStep);
}

// However many inputs read the list, it is walked once.
bool NestedReader::ReadFeatureList(Readers readers, size_t record, const Cell& list) {
  const Kernels* kernels = parts_.job->kernels;
  const wire::Bounds bounds = parts_.bounds.Inner(3);
  Units units{.count = 0,
              .first_row = 0,
              .record = record,
              .nested = true,
              .first_step = 0,
              .bounds = bounds.Inner()};
  size_t& pending = units.count;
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
    return EndFeatureList(index, record, units.first_step, damage);
  });
}

bool NestedReader::ReadSteps(Readers readers, Units& units) {
  if (units.count == 0) return true;
  units.cells = {steps_.data(), units.count};
  for (const size_t index : readers) {
    const Program::Input& input = parts_.job->program.inputs()[index];
    const StagedColumn& staged = parts_.columns[index];
    const size_t bytes_before = staged.values.size();
    units.first_row = staged.lists.children() + units.first_step;
    if (!parts_.reader->Read(index, units)) return false;
    if (input.tallied)
      parts_.job->output.values_per_record[units.record] +=
          static_cast<uint32_t>((staged.values.size() - bytes_before) / input.width);
  }
  parts_.reader->ForgetSharedLists();
  units.first_step += std::exchange(units.count, 0);
  return true;
}

bool NestedReader::EndFeatureList(size_t index, size_t record, size_t steps,
                                  const wire::Damage& damage) {
  const Program& program = parts_.job->program;
  const Program::Input& input = program.inputs()[index];
  StagedColumn& staged = parts_.columns[index];
  parts_.scanner->entries().all += steps;
  const bool missing = steps == 0 && input.empty_as_missing;
  parts_.reader->presence(index).found += missing ? 0 : 1;
  parts_.reader->presence(index).empty += steps == 0 && !missing ? 1 : 0;
  if (damage) {
    parts_.faults->Add(
        {.reason = v1::REASON_MALFORMED, .record = record, .input = index, .damage = damage});
  } else if (missing && program.features()[input.feature].list_required) {
    parts_.faults->Add({.reason = v1::REASON_MISSING, .record = record, .input = index});
  }
  return parts_.bounds.meter->Spend(Meter::kStep) &&
         (missing ||
          staged.lists.AddRow(record - parts_.first_record, steps, parts_.job->allowance));
}

bool NestedReader::ReadItems(size_t record, std::string_view bytes) {
  const BatchJob& job = *parts_.job;
  Units units{.count = 0,
              .first_row = items_.children(),
              .record = record,
              .nested = true,
              .first_step = 0,
              .bounds = parts_.bounds.Inner(4),
              .tally = item_tally_.data()};

  // Damage at this level was found when the context was scanned.
  wire::Reader fields(bytes, parts_.bounds);
  for (bool more = true; more && !parts_.faults->IsAbandoned(record);) {
    size_t group_bytes = 0;
    while (table_.rows() < table_.scope().max_rows && group_bytes < Meter::kSlice &&
           (more = fields.Next())) {
      if (fields.tag() != wire::kField1) continue;
      group_bytes += fields.bytes().size();
      parts_.scanner->Scan(table_, fields.bytes(), {0, wire::kField1}, parts_.bounds.Inner(),
                           record);
    }
    units.count = table_.rows();
    if (units.count == 0) break;
    // An empty item takes two bytes, and can stand for any amount of work and output.
    if (!parts_.faults->IsBad(record)) item_bytes_ += units.count * job.program.min_item_bytes();
    std::fill_n(item_tally_.begin(), units.count, 0);
    if (parts_.faults->stopped() || item_bytes_ > job.allowance.limit() ||
        !parts_.bounds.meter->Spend(group_bytes + units.count * Meter::kStep) ||
        !parts_.reader->ReadTable(table_, units))
      return false;
    job.output.values_per_record[record] +=
        std::accumulate(item_tally_.begin(), item_tally_.begin() + units.count, uint32_t{0});
    units.first_row += units.count;
    units.first_step += units.count;
  }
  return items_.AddRow(record - parts_.first_record, units.first_step, job.allowance);
}

}  // namespace exparse

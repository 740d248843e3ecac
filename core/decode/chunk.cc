#include "core/decode/chunk.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "core/decode/shaper.h"

namespace exparse {
namespace {

using wire::Damage;
using wire::kField1;
using wire::kField2;

// A block's records and cells are read twice, so they should stay in cache.
constexpr size_t kBlockBytes = size_t{256} << 10;
constexpr size_t kBlockCells = 2048;
// With many keys, the cost of starting each column matters more, up to a larger table.
constexpr size_t kWorthwhileRows = 32;
constexpr size_t kMaxBlockCells = 16384;

size_t RowsPerTable(const MapScanner& scanner) {
  const size_t cells =
      std::clamp(kWorthwhileRows * scanner.row_size(), kBlockCells, kMaxBlockCells);
  return std::clamp<size_t>(cells / scanner.row_size(), 1, kMaxUnits);
}

// The scan skips over values, in strides that hardware prefetchers do not follow.
constexpr size_t kPrefetchRecords = 2;

void Prefetch(std::string_view record) {
  constexpr size_t kLine = 64;
  constexpr size_t kMaxBytes = 1024;
  for (size_t at = 0; at < std::min(record.size(), kMaxBytes); at += 4 * kLine) {
    for (size_t line = 0; line < 4; ++line)
      __builtin_prefetch(record.data() + at + line * kLine, 0, 2);
  }
}

// With one store for each cell, where std::fill would make two.
void Clear(Cell* cells, size_t count) {
  using Bits = uint64_t __attribute__((vector_size(sizeof(Cell))));
  const auto absent = std::bit_cast<Bits>(Cell{});
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i)
    std::memcpy(static_cast<void*>(cells + i), &absent, sizeof(Cell));
}

Cell* Table(std::vector<Cell>& cells, size_t count) {
  if (cells.size() < count) cells.resize(count);
  return cells.data();
}

}  // namespace

void Chunk::Decode(const BatchJob& job, size_t first_record, size_t end_record) {
  job_ = &job;
  first_record_ = first_record;
  end_record_ = end_record;
  depth_ = std::clamp(job.options.max_nesting, kMinNesting, wire::kMaxNesting);
  blanking_ = false;
  skipped_ = 0;
  refusals_.clear();
  refusal_counts_.by_reason = {};
  refusal_counts_.by_feature.clear();
  outcome_ = DecodeBlocks();
  if (outcome_ != Outcome::kDone || skipped_ == 0) return;

  // Starting over with the bad records blanked leaves nothing of them behind, and
  // spares every column a way to undo.
  blanking_ = true;
  outcome_ = DecodeBlocks();
  if (job.options.statistics) UncountSkippedRecords();
}

Chunk::Outcome Chunk::DecodeBlocks() {
  if (!Reset()) return Outcome::kNoMemory;
  const size_t max_rows = RowsPerTable(MapScanner(job_->plan.outer().keys, nullptr));
  for (size_t first = first_record_; first < end_record_;) {
    size_t count = 0;
    for (size_t bytes = 0; count < max_rows && first + count < end_record_ && bytes < kBlockBytes;
         ++count) {
      bytes += job_->records[first + count].bytes.size();
    }
    if (job_->options.cancelled && job_->options.cancelled()) return Outcome::kCancelled;
    if (!DecodeBlock(first, count)) return Outcome::kNoMemory;
    if (!faults_.empty()) {
      SettleFaults(first);
      if (!job_->options.skip_bad_records) return Outcome::kBadRecord;
    }
    first += count;
  }
  statistics_.entries = entries_.all;
  statistics_.general_entries += entries_.general;
  return Outcome::kDone;
}

bool Chunk::Reset() {
  const Plan& plan = job_->plan;
  Allowance& allowance = job_->allowance;
  const size_t counted = job_->options.statistics ? plan.features().size() : 0;
  statistics_.features.assign(counted, {});
  statistics_.moments.assign(plan.config().value_statistics() ? counted : 0, {});
  statistics_.items = statistics_.general_entries = 0;
  entries_ = {};
  faults_.clear();
  reader_.Start(plan, job_->kernels, allowance, faults_, statistics_);

  if (columns_.size() < plan.columns().size()) columns_.resize(plan.columns().size());
  for (const size_t index : plan.staged_features()) {
    const Plan::Feature& feature = plan.features()[index];
    for (StagedColumn& column :
         absl::MakeSpan(columns_).subspan(feature.first_column, feature.column_count)) {
      column.values.Resize(0);
      if (!column.units.Reset(allowance) || !column.records.Reset(allowance)) return false;
    }
    std::vector<Splits>& shaped = columns_[feature.first_column].shaped;
    shaped.resize(feature.needs_shaping ? 1 + feature.partition_levels : 0);
    for (Splits& level : shaped) {
      if (!level.Reset(allowance)) return false;
    }
  }

  size_t to_copy = 0;
  for (size_t record = first_record_; record < end_record_; ++record) {
    if (!job_->records[record].has_slack) to_copy += job_->records[record].bytes.size();
  }
  copies_.Resize(0);
  return copies_.Reserve(to_copy + kSlack, allowance) && items_.Reset(allowance);
}

void Chunk::ViewRecords(size_t first, size_t count) {
  Statistics& totals = job_->result.statistics;
  for (size_t row = 0; row < count; ++row) {
    const RecordBatch::Record& record = job_->records[first + row];
    totals.features_per_record[first + row] = totals.values_per_record[first + row] = 0;
    if (record.bytes.empty() || (blanking_ && job_->result.valid[first + row] == 0)) {
      views_[row] = {};
    } else if (record.has_slack) {
      views_[row] = record.bytes;
    } else {
      views_[row] = {copies_.end(), record.bytes.size()};
      std::memcpy(copies_.end(), record.bytes.data(), record.bytes.size());
      copies_.Resize(copies_.size() + record.bytes.size());
    }
  }
}

bool Chunk::DecodeBlock(size_t first, size_t count) {
  const Plan& plan = job_->plan;
  const bool is_list = plan.kind() == RecordKind::kExampleList;
  ViewRecords(first, count);

  MapScanner scanner(plan.outer().keys, job_->kernels);
  const size_t stride = scanner.row_size();
  Cell* cells = Table(outer_cells_, count * stride);
  for (size_t row = 0; row < count; ++row) {
    if (first + row + kPrefetchRecords < end_record_) {
      const std::string_view later = job_->records[first + row + kPrefetchRecords].bytes;
      Prefetch(later);
      scanner.PrefetchAlong(views_[row], later);
    }
    ScanMaps(scanner, views_[row], {is_list ? kField2 : 0, kField1}, depth_, first + row,
             cells + row * stride);
  }

  // A cell is inside the map and its entry, and in a ranking list an Example too.
  const Units units{{cells, stride, count},     first,
                    /*nested=*/false,           0,
                    depth_ - (is_list ? 4 : 3), &job_->result.statistics.values_per_record[first]};
  if (!reader_.ReadRecords(units, job_->result.tensors, absl::MakeSpan(columns_))) return false;

  for (size_t row = 0; plan.kind() != RecordKind::kExample && row < count; ++row) {
    if (!(is_list ? ReadItems(first + row, views_[row])
                  : ReadFeatureLists(first + row, views_[row]))) {
      return false;
    }
  }
  return ShapeBlock(first, count);
}

void Chunk::ScanMaps(const MapScanner& scanner, std::string_view message, MapPath path, int depth,
                     size_t record, Cell* row) {
  const int map_depth = depth - (path.outer_tag == 0 ? 1 : 2);
  const auto for_each_map = [&](auto visit) {
    if (path.outer_tag == 0) return wire::ForEach(message, path.tag, depth, visit);
    return wire::ForEach(message, path.outer_tag, depth, [&](std::string_view inner) {
      return wire::ForEach(inner, path.tag, depth - 1, visit);
    });
  };
  Clear(row, scanner.row_size());
  const uint64_t entries_before = entries_.all;
  size_t maps = 0;
  const Damage damage = for_each_map([&](std::string_view map) {
    ++maps;
    return scanner.Scan(map, map_depth, row, entries_);
  });
  if (damage) return AddDamage(record, damage);

  size_t keys = entries_.all - entries_before;
  if (maps > 1 && job_->options.statistics) {  // Concatenation may have repeated keys.
    absl::flat_hash_set<std::string_view> distinct;
    for_each_map([&](std::string_view map) {
      return wire::ForEachEntry(map, map_depth,
                                [&](const wire::Entry& entry) { distinct.insert(entry.key); });
    });
    keys = distinct.size();
  }
  job_->result.statistics.features_per_record[record] += static_cast<uint32_t>(keys);
}

bool Chunk::ReadNested(size_t index, const Units& units, FeatureCounts& counts) {
  // A bad record's rows are thrown away, and two bytes of it can stand for a large one.
  if (job_->plan.columns()[index].exact && !faults_.empty() &&
      faults_.back().record == units.record)
    return reader_.Check(index, units);
  const uint64_t values_before = counts.values;
  if (!reader_.Read(index, units, columns_[index], counts)) return false;
  if (job_->plan.columns()[index].tallied) {
    job_->result.statistics.values_per_record[units.record] +=
        static_cast<uint32_t>(counts.values - values_before);
  }
  return true;
}

bool Chunk::ReadFeatureLists(size_t record, std::string_view bytes) {
  const Plan::Scope& scope = job_->plan.inner();
  const MapScanner scanner(scope.keys, job_->kernels);
  Cell* lists = Table(inner_cells_, scanner.row_size());
  ScanMaps(scanner, bytes, {0, kField2}, depth_, record, lists);
  for (size_t index = scope.first_column; index < scope.end_column; ++index) {
    if (!ReadFeatureList(index, record, lists[job_->plan.columns()[index].slot])) return false;
  }
  return true;
}

bool Chunk::ReadFeatureList(size_t index, size_t record, const Cell& list) {
  const Plan::Column& column = job_->plan.columns()[index];
  const int list_depth = depth_ - 3;
  Units units{{steps_.data(), 1, 0}, record, /*nested=*/true, 0, list_depth - 1,
              reader_.unused_tally()};
  size_t& pending = units.cells.count;
  FeatureCounts seen;
  bool has_memory = true;
  const auto flush = [&] {
    has_memory = has_memory && (pending == 0 || ReadNested(index, units, seen));
    units.first_step += std::exchange(pending, 0);
  };

  const Damage damage = list.ForEachPart(list_depth, [&](std::string_view part) -> Damage {
    const char* const end = part.data() + part.size();
    for (const char* p = part.data(); p != end;) {
      if (job_->kernels != nullptr)
        p = job_->kernels->split_steps(p, end, steps_.data(), steps_.size(), pending);
      if (pending == steps_.size()) {
        flush();
      } else if (p != end) {
        wire::Reader fields({p, static_cast<size_t>(end - p)}, list_depth);
        if (!fields.Next()) return fields.damage();
        if (fields.tag() == kField1)
          steps_[pending++] = {fields.bytes().data(), fields.bytes().size()};
        p = fields.position();
      }
    }
    return {};
  });
  flush();
  const size_t steps = units.first_step;
  entries_.all += steps;

  // It is the list that is missing or empty, not its steps.
  seen.missing = list.absent() || (steps == 0 && column.empty_as_missing) ? 1 : 0;
  seen.empty = steps == 0 ? 1 - seen.missing : 0;
  reader_.CountsOf(column) += seen;
  if (damage) {
    faults_.push_back(
        {.reason = v1::REASON_MALFORMED, .record = record, .column = index, .damage = damage});
  } else if (seen.missing > 0 && column.exact &&
             !job_->plan.features()[column.feature].spec->padded().allow_missing()) {
    faults_.push_back({.reason = v1::REASON_MISSING, .record = record, .column = index});
  }
  return has_memory && columns_[index].records.AddRow(steps, job_->allowance);
}

bool Chunk::ReadItems(size_t record, std::string_view bytes) {
  const Plan::Scope& scope = job_->plan.inner();
  const MapScanner scanner(scope.keys, job_->kernels);
  const size_t stride = scanner.row_size();
  const size_t max_items = RowsPerTable(scanner);
  Cell* cells = Table(inner_cells_, max_items * stride);
  Units units{{nullptr, stride, 0}, record, /*nested=*/true, 0, depth_ - 4, reader_.unused_tally()};
  size_t& pending = units.cells.count;

  // Damage at this level was found when the context was scanned.
  wire::Reader fields(bytes, depth_);
  const size_t faults_before = faults_.size();
  for (bool more = true; more;) {
    while (pending < max_items && (more = fields.Next())) {
      if (fields.tag() != kField1) continue;
      Cell* row = cells + pending++ * stride;
      ScanMaps(scanner, fields.bytes(), {0, kField1}, depth_ - 1, record, row);
    }
    for (size_t index = scope.first_column; pending > 0 && index < scope.end_column; ++index) {
      const Plan::Column& column = job_->plan.columns()[index];
      units.cells.first = cells + column.slot;
      if (!ReadNested(index, units, reader_.CountsOf(column))) return false;
    }
    units.first_step += std::exchange(pending, 0);
    // However long the list, it keeps few faults.
    if (faults_.size() > faults_before + 2 * (job_->plan.columns().size() + kMaxUnits))
      SortFaults(faults_before);
  }

  statistics_.items += units.first_step;
  for (size_t index = scope.first_column; index < scope.end_column; ++index) {
    if (!columns_[index].records.AddRow(units.first_step, job_->allowance)) return false;
  }
  return items_.AddRow(units.first_step, job_->allowance);
}

bool Chunk::ShapeBlock(size_t first, size_t count) {
  const Plan& plan = job_->plan;
  for (const size_t index : plan.shaped_features()) {
    Shaper shaper(plan, plan.features()[index], absl::MakeSpan(columns_),
                  MaxRowsFromRowIds(job_->max_output_bytes), job_->allowance);
    for (size_t record = first; record < first + count; ++record) {
      if (std::optional<Fault> fault = shaper.ShapeRecord(record - first_record_)) {
        fault->record = record;
        fault->in_shape = true;
        faults_.push_back(*fault);
      }
    }
    if (shaper.out_of_memory()) return false;
  }
  return true;
}

void Chunk::AddDamage(size_t record, const Damage& damage) {
  faults_.push_back({.reason = v1::REASON_MALFORMED, .record = record, .damage = damage});
}

// Damage comes first, then features in the plan's order. Within a feature, a fault in
// a column is the cause of any in its shape.
void Chunk::SortFaults(size_t from) {
  const auto group = [&](const Fault& fault) {
    const size_t feature = fault.column ? job_->plan.columns()[*fault.column].feature + 1 : 0;
    return std::tuple(fault.record, fault.reason != v1::REASON_MALFORMED, feature);
  };
  const auto before = [&](const Fault& a, const Fault& b) {
    return std::tuple(group(a), a.in_shape, a.column) < std::tuple(group(b), b.in_shape, b.column);
  };
  const auto same = [&](const Fault& a, const Fault& b) { return group(a) == group(b); };
  const auto first = faults_.begin() + static_cast<ptrdiff_t>(from);
  std::stable_sort(first, faults_.end(), before);
  faults_.erase(std::unique(first, faults_.end(), same), faults_.end());
}

void Chunk::SettleFaults(size_t first) {
  // A blanked record may lack a required feature; all else passed the first time.
  if (blanking_) return faults_.clear();
  SortFaults(0);
  for (auto it = faults_.begin(); it != faults_.end();) {
    const auto next =
        std::find_if(it, faults_.end(), [&](const Fault& f) { return f.record != it->record; });
    const bool damaged = it->reason == v1::REASON_MALFORMED;
    if (damaged) it->found = static_cast<size_t>(it->damage.at - views_[it->record - first].data());
    Refuse({&*it, damaged ? 1 : static_cast<size_t>(next - it)});
    if (!job_->options.skip_bad_records) break;
    it = next;
  }
  faults_.clear();
}

void Chunk::Refuse(absl::Span<const Fault> faults) {
  if (job_->options.skip_bad_records) {
    job_->result.valid[faults[0].record] = 0;
    ++skipped_;
  }
  ++refusal_counts_.by_reason[faults[0].reason];
  refusal_counts_.by_feature.resize(job_->plan.features().size());
  for (const Fault& fault : faults) {
    if (fault.column)
      ++refusal_counts_.by_feature[job_->plan.columns()[*fault.column].feature][fault.reason];
  }
  if (refusals_.size() < Refusals::kMaxErrors) {
    refusals_.emplace_back(faults.begin(),
                           faults.begin() + std::min(faults.size(), kMaxFaultsPerRefusal));
  }
}

void Chunk::UncountSkippedRecords() {
  for (size_t index = 0; index < statistics_.features.size(); ++index) {
    if (job_->plan.features()[index].section != v1::SECTION_ITEM_FEATURES) {
      statistics_.features[index].missing -= skipped_;
    }
  }
}

}  // namespace exparse

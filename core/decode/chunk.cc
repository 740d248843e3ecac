#include "core/decode/chunk.h"

#include <algorithm>

namespace exparse {
namespace {

// A block's records are read twice, so they should stay in cache.
constexpr size_t kBlockBytes = size_t{256} << 10;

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

}  // namespace

void Chunk::Decode(const BatchJob& job, size_t first_record, size_t end_record) {
  job_ = &job;
  first_record_ = first_record;
  end_record_ = end_record;
  bounds_ = {std::clamp(job.options.max_nesting, kMinNesting, wire::kMaxNesting),
             &meter_.emplace(job.allowance)};
  blanking_ = false;
  faults_.Start(job);
  outcome_ = job.allowance.MayContinue() ? DecodeBlocks() : Outcome::kStopped;
  if (outcome_ != Outcome::kDone || faults_.refused() == 0) return;

  // Starting over with the bad records blanked leaves nothing of them behind, and
  // spares every column a way to undo.
  blanking_ = true;
  faults_.Mute();
  outcome_ = DecodeBlocks();
  UncountSkippedRecords();
}

Chunk::Outcome Chunk::DecodeBlocks() {
  if (!Reset()) return Outcome::kStopped;
  const size_t max_rows = RowsPerTable(job_->program, job_->program.outer());
  for (size_t first = first_record_, count = 0; first < end_record_; first += count) {
    size_t bytes = 0;
    for (count = 0; count < max_rows && first + count < end_record_ && bytes < kBlockBytes; ++count)
      bytes += job_->records[first + count].bytes.size();
    if (!DecodeBlock(first, count) || faults_.stopped() ||
        !meter_->Spend(std::min(bytes, 2 * kBlockBytes))) {
      return Outcome::kStopped;
    }
    if (!faults_.any()) continue;
    faults_.Settle();
    if (!job_->options.skip_bad_records) return Outcome::kBadRecord;
  }
  statistics_.entries = scanner_.entries().all;
  statistics_.general_entries += scanner_.entries().general;
  if (job_->program.kind() == RecordKind::kExampleList) statistics_.items = items().total();
  return Outcome::kDone;
}

bool Chunk::Reset() {
  const Program& program = job_->program;
  Allowance& allowance = job_->allowance;
  const size_t counted = job_->options.statistics ? program.features().size() : 0;
  const size_t observed = program.config().value_statistics() ? counted : 0;
  if (!allowance.Fit(statistics_.features, counted) ||
      !allowance.Fit(statistics_.moments, observed) ||
      !allowance.Fit(columns_, program.columns().size())) {
    return false;
  }
  statistics_.features.assign(counted, {});
  statistics_.moments.assign(observed, {});
  statistics_.items = statistics_.general_entries = 0;
  columns_.resize(std::max(columns_.size(), program.columns().size()));
  for (const size_t index : program.staged_features()) {
    if (!ResetFeature(program.features()[index])) return false;
  }

  size_t to_copy = 0;
  for (size_t record = first_record_; record < end_record_; ++record) {
    if (!job_->records[record].has_slack) to_copy += job_->records[record].bytes.size();
  }
  copies_.Resize(0);
  scanner_.Start(*job_, faults_);
  reader_.Start(*job_, *meter_, faults_, statistics_);
  return copies_.Reserve(to_copy + kSlack, allowance) &&
         nested_.Start({job_, bounds_, &faults_, &scanner_, &reader_, absl::MakeSpan(columns_)});
}

bool Chunk::ResetFeature(const Program::Feature& feature) {
  constexpr size_t kWorkPerColumn = 16 * Meter::kStep;  // It may have to allocate.
  Allowance& allowance = job_->allowance;
  for (StagedColumn& column :
       absl::MakeSpan(columns_).subspan(feature.first_column, feature.column_count)) {
    column.values.Resize(0);
    if (!column.units.Reset(allowance)) return false;
    if (feature.section != v1::SECTION_FEATURES && !column.records.Reset(allowance)) return false;
  }
  std::vector<Splits>& shaped = columns_[feature.first_column].shaped;
  const size_t levels = feature.needs_shaping ? 1 + feature.partition_levels : 0;
  if (!allowance.Fit(shaped, levels)) return false;
  shaped.resize(levels);
  for (Splits& level : shaped) {
    if (!level.Reset(allowance)) return false;
  }
  return meter_->Spend(kWorkPerColumn * feature.column_count);
}

bool Chunk::ViewRecords(size_t first, size_t count) {
  const BatchOutput& output = job_->output;
  for (size_t row = 0; row < count; ++row) {
    const RecordBatch::Record& record = job_->records[first + row];
    output.features_per_record[first + row] = output.values_per_record[first + row] = 0;
    if (record.bytes.empty() || (blanking_ && output.valid[first + row] == 0)) {
      views_[row] = {};
    } else if (record.has_slack) {
      views_[row] = record.bytes;
    } else {
      views_[row] = {copies_.end(), record.bytes.size()};
      if (!meter_->Copy(copies_.end(), record.bytes.data(), record.bytes.size())) return false;
      copies_.Resize(copies_.size() + record.bytes.size());
    }
  }
  return true;
}

bool Chunk::DecodeBlock(size_t first, size_t count) {
  const Program& program = job_->program;
  const bool is_list = program.kind() == RecordKind::kExampleList;
  MapScanner scanner(program.outer().keys, job_->kernels);
  const size_t stride = scanner.row_size();
  if (!ViewRecords(first, count) || !job_->allowance.Fit(cells_, count * stride)) return false;
  cells_.resize(std::max(cells_.size(), count * stride));
  faults_.StartBlock(first, {views_.data(), count});
  for (size_t row = 0; row < count; ++row) {
    if (first + row + kPrefetchRecords < end_record_) {
      const std::string_view later = job_->records[first + row + kPrefetchRecords].bytes;
      Prefetch(later);
      scanner.PrefetchAlong(views_[row], later);
    }
    scanner_.Scan(scanner, views_[row], {is_list ? wire::kField2 : 0, wire::kField1}, bounds_,
                  first + row, &cells_[row * stride]);
  }

  // A cell is inside the map and its entry, and in a ranking list an Example too.
  const Units units{{cells_.data(), stride, count},
                    first,
                    /*nested=*/false,
                    0,
                    bounds_.Inner(is_list ? 4 : 3),
                    job_->output.values_per_record + first};
  if (faults_.stopped() || !reader_.ReadRecords(units, absl::MakeSpan(columns_))) return false;

  if (program.kind() != RecordKind::kExample && !nested_.Read(first, {views_.data(), count}))
    return false;
  return ShapeBlock(first, count);
}

bool Chunk::ShapeBlock(size_t first, size_t count) {
  for (const size_t index : job_->program.shaped_features()) {
    Shaper shaper(*job_, job_->program.features()[index], absl::MakeSpan(columns_), faults_,
                  sorter_, *meter_);
    for (size_t record = first; record < first + count && !faults_.IsMoot(record); ++record) {
      if (!shaper.Shape(record, record - first_record_)) return false;
    }
  }
  return true;
}

void Chunk::UncountSkippedRecords() {
  for (size_t index = 0; index < statistics_.features.size(); ++index) {
    if (job_->program.features()[index].section != v1::SECTION_ITEM_FEATURES)
      statistics_.features[index].missing -= faults_.refused();
  }
}

}  // namespace exparse

#include "core/decode/chunk.h"

#include <algorithm>

#include "absl/types/span.h"

namespace exparse {
namespace {

// A block's records are read twice, so they should stay in cache. A block of more than kMaxUnits
// rows may be larger in proportion.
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
  if (job.context != nullptr && outcome_ != Outcome::kStopped) {
    const size_t end =
        outcome_ == Outcome::kBadRecord ? faults_.refusals()[0][0].record + 1 : end_record;
    if (inheritance_.FirstMixedRecord() < end) outcome_ = Outcome::kMustJoin;
  }
  if (outcome_ == Outcome::kDone && faults_.refused() > 0) {
    // Starting over with the bad records blanked leaves nothing of them behind, and spares every
    // column a way to undo.
    blanking_ = true;
    faults_.Mute();
    outcome_ = DecodeBlocks();
  }
  if (outcome_ == Outcome::kDone && job.context != nullptr && !inheritance_.FindSkippedRows())
    outcome_ = Outcome::kStopped;
}

bool Chunk::Finish() {
  CountValues();
  if (job_->context != nullptr) {
    inheritance_.AddCounts(statistics_);
    if (!inheritance_.FillInPlace(*meter_)) return false;
  }
  return finisher_.Finish(
      {*job_, columns_, items(), faults_.refused(), statistics_, inheritance_, *meter_});
}

Chunk::Outcome Chunk::DecodeBlocks() {
  if (!Reset()) return Outcome::kStopped;
  const size_t max_bytes = kBlockBytes * std::max<size_t>(block_rows_ / kMaxUnits, 1);
  for (size_t first = first_record_, count = 0; first < end_record_; first += count) {
    size_t bytes = 0;
    for (count = 0; count < block_rows_ && first + count < end_record_ && bytes < max_bytes;
         ++count) {
      const bool is_blank = blanking_ && job_->output.valid[first + count] == 0;
      views_[count] = is_blank ? std::string_view() : job_->records[first + count].bytes;
      bytes += job_->records[first + count].bytes.size();
    }
    if (!DecodeBlock(first, count) || faults_.stopped() ||
        !meter_->Spend(count * Meter::kStep + std::min(bytes, 2 * max_bytes)))
      return Outcome::kStopped;
    if (!faults_.any()) continue;
    faults_.Settle(tails_);
    if (!job_->options.skip_bad_records) return Outcome::kBadRecord;
  }
  return Outcome::kDone;
}

bool Chunk::Reset() {
  const Program& program = job_->program;
  Allowance& allowance = job_->allowance;
  const size_t counted = job_->options.statistics ? program.features().size() : 0;
  const size_t observed = program.value_statistics() ? counted : 0;
  const size_t inputs = program.inputs().size();
  block_rows_ = std::min(rows(), program.block_rows());
  if (!allowance.Fit(statistics_.features, counted) ||
      !allowance.Fit(statistics_.moments, observed) || !allowance.Fit(columns_, inputs) ||
      !allowance.Fit(views_, block_rows_)) {
    return false;
  }
  statistics_.features.assign(counted, {});
  statistics_.moments.assign(observed, {});
  statistics_.items = statistics_.general_entries = 0;
  views_.resize(block_rows_);
  if (columns_.size() < inputs) columns_.resize(inputs);
  const absl::Span<StagedColumn> columns(columns_.data(), inputs);
  for (const size_t index : program.staged_features()) {
    const Program::Feature& feature = program.features()[index];
    for (StagedColumn& column : columns.subspan(feature.first_input, feature.input_count))
      column.Clear();
  }

  tails_.Clear();
  scanner_.Start(*job_, faults_, tails_);
  return reader_.Start(*job_, *meter_, faults_, statistics_, columns, inheritance_) &&
         inheritance_.Start(*job_, first_record_, rows()) && meter_->Spend(inputs * Meter::kStep) &&
         table_.Start(program.outer(), block_rows_, job_->kernels != nullptr, allowance) &&
         nested_.Start(
             {job_, first_record_, bounds_, &faults_, &scanner_, &reader_, columns, &inheritance_},
             block_rows_);
}

bool Chunk::DecodeBlock(size_t first, size_t count) {
  const Program& program = job_->program;
  const bool is_list = program.kind() == RecordKind::kExampleList;
  // Only strings view the records once their block is decoded.
  program.has_strings() ? tails_.ForgetOrigins() : tails_.Clear();
  faults_.StartBlock(first, count);
  std::fill_n(job_->output.features_per_record + first, count, 0);
  std::fill_n(job_->output.values_per_record + first, count, 0);
  for (size_t row = 0; row < count; ++row) {
    if (first + row + kPrefetchRecords < end_record_) {
      // Records are often laid out alike, so the same offsets are those that a later scan needs.
      const std::string_view later = job_->records[first + row + kPrefetchRecords].bytes;
      Prefetch(later);
      scanner_.set_ahead(Ahead(views_[row].data(), later.data()));
    }
    scanner_.Scan(table_, views_[row], {is_list ? wire::kField2 : 0, wire::kField1}, bounds_,
                  first + row);
  }

  // A cell is inside the map and its entry, and in a ranking list an Example too.
  const Units units{.count = count,
                    .first_row = first - first_record_,
                    .record = first,
                    .nested = false,
                    .first_step = 0,
                    .bounds = bounds_.Inner(is_list ? 4 : 3),
                    .tally = job_->output.values_per_record + first};
  if (faults_.stopped() || !reader_.ReadTable(table_, units)) return false;
  if (program.kind() != RecordKind::kExample && !nested_.Read(first, {views_.data(), count}))
    return false;

  return std::ranges::all_of(reader_.TakeMarked(), [&](size_t feature) {
    return Shaper(*job_, program.features()[feature], absl::MakeSpan(columns_), faults_, sorter_,
                  *meter_)
        .Shape({first_record_, units.first_row, items()});
  });
}

size_t Chunk::ValuesOf(size_t input) {
  const Program::Input& info = job_->program.inputs()[input];
  return job_->program.features()[info.feature].in_place
             ? reader_.presence(input).found * info.count
             : columns_[input].values.size() / info.width;
}

void Chunk::CountValues() {
  const Program& program = job_->program;
  statistics_.entries = scanner_.entries().all;
  statistics_.general_entries += scanner_.entries().general;
  if (program.kind() == RecordKind::kExampleList) statistics_.items = items().children();
  for (size_t index = 0; index < statistics_.features.size(); ++index) {
    const Program::Feature& feature = program.features()[index];
    if (feature.cross) continue;
    const Presence& presence = reader_.presence(feature.first_input);
    FeatureCounts& counts = statistics_.features[index];
    const size_t units = feature.section == v1::SECTION_ITEM_FEATURES ? statistics_.items
                                                                      : rows() - faults_.refused();
    counts.missing = units - presence.found;
    counts.empty = presence.empty;
    counts.values = ValuesOf(feature.first_input);
  }
}

}  // namespace exparse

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
  if (outcome_ == Outcome::kDone && faults_.refused() > 0) {
    // Starting over with the bad records blanked leaves nothing of them behind, and spares every
    // column a way to undo.
    blanking_ = true;
    faults_.Mute();
    outcome_ = DecodeBlocks();
  }
  if (outcome_ != Outcome::kDone) return;
  CountValues();
  if (!std::ranges::all_of(job.program.staged_features(), [&](size_t i) { return ApplySteps(i); }))
    outcome_ = Outcome::kStopped;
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
  const size_t observed = program.config().value_statistics() ? counted : 0;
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
  return reader_.Start(*job_, *meter_, faults_, statistics_, columns) &&
         meter_->Spend(inputs * Meter::kStep) &&
         table_.Start(program.outer(), block_rows_, job_->kernels != nullptr, allowance) &&
         nested_.Start({job_, first_record_, bounds_, &faults_, &scanner_, &reader_, columns},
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

void Chunk::CountValues() {
  const Program& program = job_->program;
  statistics_.entries = scanner_.entries().all;
  statistics_.general_entries += scanner_.entries().general;
  if (program.kind() == RecordKind::kExampleList) statistics_.items = items().children();
  for (size_t index = 0; index < statistics_.features.size(); ++index) {
    const Program::Feature& feature = program.features()[index];
    const StagedColumn& staged = columns_[feature.first_input];
    const Presence& presence = reader_.presence(feature.first_input);
    FeatureCounts& counts = statistics_.features[index];
    const size_t units = feature.section == v1::SECTION_ITEM_FEATURES ? statistics_.items
                                                                      : rows() - faults_.refused();
    counts.missing = units - presence.found;
    counts.empty = presence.empty;
    counts.values = feature.in_place
                        ? presence.found * feature.inner_size
                        : staged.values.size() / program.inputs()[feature.first_input].width;
  }
}

bool Chunk::ApplySteps(size_t index) {
  const Program::Feature& feature = job_->program.features()[index];
  if (feature.steps.empty()) return true;
  const Program::Input& input = job_->program.inputs()[feature.first_input];
  StagedColumn& staged = columns_[feature.first_input];
  std::string_view elements = staged.values.view();
  const size_t count = elements.size() / input.width;
  // No output grows with the strings that become IDs. Those that another feature has read already
  // are charged, so that the limit on memory bounds time.
  if (!input.tallied && input.dtype == v1::DATA_TYPE_STRING) {
    size_t bytes = 0;
    for (const StringRef& string : AsStrings(elements)) bytes += string.size;
    if (!job_->allowance.Take(bytes)) return false;
  }
  FeatureCounts uncounted;
  FeatureCounts& counts = statistics_.features.empty() ? uncounted : statistics_.features[index];
  for (size_t step = 0; step < feature.steps.size(); ++step) {
    Buffer& mapped = staged.mapped[step % 2];
    mapped.Resize(0);
    char* out = mapped.Extend<char>(count * feature.steps[step]->width(), job_->allowance);
    if (out == nullptr || !feature.steps[step]->Apply(elements, out, counts, *meter_)) return false;
    elements = mapped.view();
  }
  return true;
}

void Chunk::ViewColumn(const Program::Feature& feature, Column& column) const {
  const Program::Input& input = job_->program.inputs()[feature.first_input];
  const StagedColumn& staged = columns_[feature.first_input];
  column.width = feature.steps.empty() ? input.width : feature.steps.back()->width();
  column.values =
      (feature.steps.empty() ? staged.values : staged.mapped[(feature.steps.size() - 1) % 2])
          .view();
  column.block = feature.inner_size;
  const bool nested = feature.section != v1::SECTION_FEATURES;
  const size_t depth = (nested ? 2 : 1) + feature.partitions.size();
  if (column.levels.size() != depth) column.levels.resize(depth);
  Level* level = column.levels.data();
  if (nested)
    *level++ = (feature.section == v1::SECTION_FEATURE_LISTS ? staged.lists : nested_.items())
                   .View(rows());
  size_t children = nested ? level[-1].children() : rows();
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
    column.indices[key] = columns_[feature.first_input + 1 + key].values.as<int64_t>().data();
}

}  // namespace exparse

#include "service/drift/drift_watch.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "service/process/log.h"

namespace exparse {
namespace {

// A slice closes when it is this old, if it has enough records to be judged.
constexpr std::chrono::seconds kSliceTime(5);
constexpr size_t kWindowSlices = 6;
// The window looks further back than its usual half minute only to have this many records.
constexpr uint64_t kAmpleRecords = kWindowSlices * kLeastJudgedRecords;
constexpr std::chrono::minutes kOldestSlice(30);
// After this long with no records, nothing is known to be wrong.
constexpr std::chrono::seconds kSilence(90);
constexpr std::chrono::minutes kWarnEvery(1);
// New keys that are counted in the open slice, and that are kept from then on.
constexpr size_t kCountedKeys = 384;
constexpr size_t kKeptKeys = 2 * DriftView::kMaxNewKeys;

}  // namespace

size_t DriftWatch::BytesFor(const Comparison& comparison) {
  constexpr size_t kViews = 3;  // The present one, the next, and one that a page holds.
  constexpr size_t kVerdictBytes = sizeof(Verdict) + sizeof(absl::Time) + 256;
  return comparison.baseline().MemoryBytes() + comparison.MemoryBytes() +
         comparison.TallyBytes(kCountedKeys) +
         (kWindowSlices + kViews) * comparison.TallyBytes(kKeptKeys) +
         kViews * comparison.plan().features().size() * kVerdictBytes;
}

DriftWatch::DriftWatch(std::string name, std::shared_ptr<const Comparison> comparison,
                       MemoryBudget& budget)
    : name_(std::move(name)),
      comparison_(std::move(comparison)),
      budget_(budget),
      memory_(Reservation::ForConfig(budget, BytesFor(*comparison_))),
      sampler_(budget, Sampler::kDriftRate) {
  Publish();
}

std::shared_ptr<const DriftView> DriftWatch::view() const {
  const MutexLock lock(mutex_);
  return view_;
}

void DriftWatch::Advance(Clock::time_point now) {
  const Sampler::Sample sample =
      sampler_.Take(now - std::exchange(last_advance_, now).value_or(now));
  if (sample.too_large > 0) {
    unsampled_ += sample.too_large;
    if (now >= next_warning_) {
      next_warning_ = now + kWarnEvery;
      Log(Severity::kWarning, "records_not_sampled",
          {{"config", name_},
           {"cause",
            "the budget has no room to copy them, so drift does not see them (memory-budget)"}});
    }
    Publish();
  }
  if (!sample.records.empty()) {
    last_record_ = now;
    if (!open_) open_ = {comparison_->NewTally(kCountedKeys), now};
    Count(sample, open_->tally);
  }
  const bool closes =
      open_ && now - open_->time >= kSliceTime && open_->tally.records >= kLeastJudgedRecords;
  if (closes)
    closed_.emplace_back(Slice{comparison_->NewTally(kKeptKeys), now}).tally += open_->tally;
  if (closes || (open_ && now - open_->time > kOldestSlice)) open_.reset();
  if (DropOldSlices(now) || closes) Publish();
}

void DriftWatch::Count(const Sampler::Sample& sample, Tally& tally) {
  Reservation memory(budget_);
  const Allowance::Gate gate = [&](size_t bytes) { return memory.TryAdd(bytes); };
  Allowance allowance(SIZE_MAX, &gate);
  Meter meter(allowance);
  const uint64_t before = tally.records;
  comparison_->Add(RecordBatch(sample.records), sample.weight, meter, tally, sample.batches);
  if (allowance.gate_refused()) unsampled_ += sample.records.size() - (tally.records - before);
}

bool DriftWatch::DropOldSlices(Clock::time_point now) {
  const size_t before = closed_.size();
  uint64_t records = 0;
  for (const Slice& slice : closed_) records += slice.tally.records;
  for (; !closed_.empty(); closed_.pop_front()) {
    const Clock::duration age = now - closed_.front().time;
    records -= closed_.front().tally.records;
    const bool is_spare = closed_.size() > kWindowSlices ||
                          (age > kWindowSlices * kSliceTime && records >= kAmpleRecords);
    if (!is_spare && age <= kOldestSlice && now - last_record_ <= kSilence) break;
  }
  return closed_.size() != before;
}

void DriftWatch::Publish() {
  const Plan& plan = comparison_->plan();
  const std::shared_ptr<const DriftView> last = view();
  const auto next = std::make_shared<DriftView>(DriftView{comparison_,
                                                          plan.value_statistics(),
                                                          comparison_->NewTally(kKeptKeys),
                                                          {},
                                                          {},
                                                          {},
                                                          unsampled_});
  for (const Slice& slice : closed_) next->window += slice.tally;
  Report& report = next->report = Judge(*comparison_, next->window, next->reveal);
  report.new_keys.resize(std::min(report.new_keys.size(), DriftView::kMaxNewKeys));

  const absl::Time now = absl::Now();
  for (size_t i = 0; i < report.features.size(); ++i) {
    const Verdict& verdict = report.features[i];
    const bool had_drifted = last != nullptr && last->report.features[i].drifted;
    next->drifted_since.push_back(had_drifted ? last->drifted_since[i] : now);
    const std::string& feature = plan.features()[i].spec->name();
    if (verdict.broken && (last == nullptr || !last->report.features[i].broken))
      Log(Severity::kError, "feature_broken",
          {{"config", name_}, {"feature", feature}, {"cause", verdict.fault}});
    if (verdict.drifted == had_drifted) continue;
    LogFields fields = {{"config", name_}, {"feature", feature}};
    if (verdict.drifted) fields.emplace_back("cause", verdict.cause);
    Log(verdict.drifted ? Severity::kWarning : Severity::kInfo,
        verdict.drifted ? "feature_drifted" : "drift_ended", std::move(fields));
  }
  for (const NewKey& key : report.new_keys) {
    absl::Time& since = next->new_since.emplace_back(now);
    for (size_t i = 0; last != nullptr && i < last->new_since.size(); ++i) {
      const NewKey& known = last->report.new_keys[i];
      if (known.section == key.section && known.key == key.key) since = last->new_since[i];
    }
  }
  const MutexLock lock(mutex_);
  view_ = next;
}

}  // namespace exparse

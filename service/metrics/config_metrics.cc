#include "service/metrics/config_metrics.h"

#include <algorithm>
#include <map>
#include <utility>

#include <tuple>
#include "absl/time/clock.h"
#include "core/base/mutex.h"
#include "service/drift/drift_watch.h"

namespace exparse {
namespace {

template <size_t kSize>
constexpr size_t BucketOf(const std::array<double, kSize>& bounds, double value) {
  return static_cast<size_t>(std::lower_bound(bounds.begin(), bounds.end(), value) -
                             bounds.begin());
}

// Most counts are small, and a table spares them the search.
constexpr auto kSmallCountBuckets = [] {
  std::array<uint8_t, 2049> buckets{};
  for (size_t count = 0; count < buckets.size(); ++count) {
    buckets[count] = static_cast<uint8_t>(BucketOf(kCountBounds, static_cast<double>(count)));
  }
  return buckets;
}();

CountHistogram Gather(const std::vector<uint32_t>& counts) {
  CountHistogram histogram;
  uint64_t sum = 0;
  for (const uint32_t count : counts) {
    ++histogram.buckets[count < kSmallCountBuckets.size() ? kSmallCountBuckets[count]
                                                          : BucketOf(kCountBounds, count)];
    sum += count;
  }
  histogram.sum = static_cast<double>(sum);
  return histogram;
}

// Skipped records were counted as zeros.
void Merge(const CountHistogram& batch, uint64_t skipped, CountHistogram& total) {
  total += batch;
  total.buckets[0] -= skipped;
}

void NoteSince(bool holds, absl::Time now, std::optional<absl::Time>& since) {
  since = holds ? std::optional(since.value_or(now)) : std::nullopt;
}

// What a feature is known by from one version of its config to the next.
using FeatureIdentity = std::pair<v1::Section, std::string_view>;

FeatureIdentity IdentityOf(const FeatureInfo& feature) {
  return {feature.section, feature.spec->name()};
}

}  // namespace

void ConfigSnapshot::AddVerdicts(const std::shared_ptr<const DriftView>& view) {
  const Plan& judged = view->comparison->plan();
  const bool is_present = &judged == plan.get();
  if (!is_present && view->report.records == 0) return;
  judged_records = judged_records.value_or(0) + view->report.records;
  std::map<FeatureIdentity, size_t> places;
  for (size_t i = 0; !is_present && i < judged.features().size(); ++i)
    places[IdentityOf(judged.features()[i])] = i;
  for (size_t i = 0; i < features.size(); ++i) {
    const auto found = places.find(IdentityOf(plan->features()[i]));
    if (!is_present && found == places.end()) continue;
    const size_t place = is_present ? i : found->second;
    const Verdict& verdict = view->report.features[place];
    if (features[i].verdict != nullptr && verdict.rank() <= features[i].verdict->rank()) continue;
    features[i].verdict = {view, &verdict};
    features[i].drifted_since = view->drifted_since[place];
  }
}

struct ConfigMetrics::Shared {
  std::string label;
  Mutex mutex;
  Periods<ConfigTotals> totals ABSL_GUARDED_BY(mutex);
  std::chrono::steady_clock::time_point period_start ABSL_GUARDED_BY(mutex) =
      std::chrono::steady_clock::now();
  std::optional<absl::Time> refusing_since ABSL_GUARDED_BY(mutex);
};

struct ConfigMetrics::Feature {
  Periods<FeatureTotals> totals;
  // The records or items that it was counted in. A reload may have added it in the middle of a
  // period.
  Periods<uint64_t> units{};
  UsualRates usual_rates;
  std::optional<absl::Time> problem_since;
};

ConfigMetrics::ConfigMetrics(std::string label, std::shared_ptr<const Plan> plan)
    : shared_(std::make_shared<Shared>()),
      plan_(std::move(plan)),
      features_(plan_ ? plan_->features().size() : 0) {
  shared_->label = std::move(label);
  for (auto& feature : features_) feature = std::make_shared<Feature>();
}

ConfigMetrics ConfigMetrics::Revise(std::shared_ptr<const Plan> plan) const {
  std::map<FeatureIdentity, std::shared_ptr<Feature>> known;
  for (size_t i = 0; i < features_.size(); ++i)
    known[IdentityOf(plan_->features()[i])] = features_[i];
  ConfigMetrics next("", std::move(plan));
  next.shared_ = shared_;
  for (size_t i = 0; i < next.features_.size(); ++i) {
    if (const auto it = known.find(IdentityOf(next.plan_->features()[i])); it != known.end())
      next.features_[i] = it->second;
  }
  return next;
}

size_t ConfigMetrics::BytesFor(size_t features) {
  constexpr size_t kPointerBytes = 64;  // A shared_ptr, its counts, and the allocator's overhead.
  return sizeof(Shared) + kPointerBytes + features * (sizeof(Feature) + kPointerBytes);
}

const std::string& ConfigMetrics::label() const { return shared_->label; }

void ConfigMetrics::AddBatch(const Result& result,
                             std::chrono::steady_clock::time_point start) const {
  const Statistics& statistics = result.statistics;
  const CountHistogram features = Gather(statistics.features_per_record);
  const CountHistogram values = Gather(statistics.values_per_record);
  const auto skipped =
      static_cast<uint64_t>(std::count(result.valid.begin(), result.valid.end(), 0));

  const MutexLock lock(shared_->mutex);
  ConfigTotals& totals = shared_->totals.current;
  const uint64_t examples = statistics.features_per_record.size() - skipped;
  totals.examples += examples;
  totals.items += statistics.items;
  Merge(features, skipped, totals.features_per_example);
  Merge(values, skipped, totals.values_per_example);
  const absl::Span<const FeatureInfo> infos = result.plan->features();
  for (size_t i = 0; i < features_.size(); ++i) {
    Feature& feature = *features_[i];
    feature.units.current +=
        infos[i].section == v1::SECTION_ITEM_FEATURES ? statistics.items : examples;
    feature.totals.current.counts += statistics.features[i];
    if (!statistics.moments.empty()) feature.totals.current.moments += statistics.moments[i];
  }
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  ++totals.parse_seconds.buckets[BucketOf(kSecondsBounds, seconds)];
  totals.parse_seconds.sum += seconds;
}

void ConfigMetrics::AddRefusals(const Refusals& refusals) const {
  if (refusals.errors.empty()) return;
  const MutexLock lock(shared_->mutex);
  AddEach(refusals.by_reason, shared_->totals.current.refused);
  for (size_t i = 0; i < features_.size(); ++i)
    AddEach(refusals.by_feature[i], features_[i]->totals.current.refused);
}

void ConfigMetrics::AddRequest(size_t bytes) const {
  const MutexLock lock(shared_->mutex);
  shared_->totals.current.received_bytes += bytes;
}

void ConfigMetrics::AddAnswer(absl::StatusCode code, double seconds, size_t bytes) const {
  const MutexLock lock(shared_->mutex);
  ConfigTotals& totals = shared_->totals.current;
  ++totals.batches[static_cast<size_t>(code)];
  ++totals.batch_seconds.buckets[BucketOf(kSecondsBounds, seconds)];
  totals.batch_seconds.sum += seconds;
  totals.sent_bytes += bytes;
}

void ConfigMetrics::Review(std::chrono::steady_clock::time_point now) const {
  // A change that has lasted this long is taken to be meant.
  constexpr absl::Duration kLongestProblem = absl::Hours(7 * 24);
  const absl::Time time = absl::Now();
  const MutexLock lock(shared_->mutex);
  const bool period_ends = now - shared_->period_start >= kMetricsPeriod;
  for (size_t i = 0; i < features_.size(); ++i) {
    Feature& feature = *features_[i];
    const FeatureInfo& info = plan_->features()[i];
    const FeatureTotals recent = feature.totals.recent();
    const bool anomalous =
        !feature.usual_rates.Anomalies(info, recent.counts, feature.units.recent()).empty();
    NoteSince(anomalous || !PlainFaults(recent).empty(), time, feature.problem_since);
    if (!period_ends) continue;
    const FeatureCounts& counts = feature.totals.current.counts;
    if (anomalous && time - feature.problem_since.value_or(time) > kLongestProblem)
      feature.usual_rates = {};
    if (feature.usual_rates.Anomalies(info, counts, feature.units.current).empty() && !anomalous)
      feature.usual_rates.Learn(counts, feature.units.current);
    feature.totals.StartNext();
    feature.units.StartNext();
  }
  NoteSince(AllReasons(shared_->totals.recent().refused) > 0, time, shared_->refusing_since);
  if (!period_ends) return;
  shared_->period_start = now;
  shared_->totals.StartNext();
}

ConfigSnapshot ConfigMetrics::Snapshot() const {
  std::vector<FeatureSnapshot> features;
  features.reserve(features_.size());
  const MutexLock lock(shared_->mutex);
  for (const auto& feature : features_)
    features.push_back({feature->totals.lifetime(), feature->totals.recent(), feature->usual_rates,
                        feature->units.recent(), feature->problem_since});
  return {shared_->label,
          plan_,
          shared_->totals.lifetime(),
          shared_->totals.recent(),
          shared_->refusing_since,
          std::move(features),
          nullptr};
}

}  // namespace exparse

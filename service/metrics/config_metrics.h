// What has been seen under one config. A batch gathers its counts privately and
// adds them here once, so they are exact with no lock or atomic per record.

#ifndef EXPARSE_SERVICE_METRICS_CONFIG_METRICS_H_
#define EXPARSE_SERVICE_METRICS_CONFIG_METRICS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/plan.h"
#include "core/result.h"
#include "service/metrics/problems.h"
#include "service/metrics/totals.h"

namespace exparse {

struct DriftView;
struct Verdict;

// The recent counts are of the present period and the one before, so of 30 to 60 seconds.
inline constexpr std::chrono::seconds kMetricsPeriod(30);

struct FeatureSnapshot {
  FeatureTotals lifetime;
  FeatureTotals recent;
  UsualRates usual_rates;
  uint64_t recent_units = 0;
  std::optional<absl::Time> problem_since;  // As of the last ConfigMetrics::Review.
  // The worst verdict of any of the name's versions. Null if none of them has a baseline.
  std::shared_ptr<const Verdict> verdict = nullptr;
  absl::Time drifted_since = {};
};

struct ConfigSnapshot {
  std::string label;
  std::shared_ptr<const Plan> plan;  // Null for the label that configs share.
  ConfigTotals lifetime;
  ConfigTotals recent;
  std::optional<absl::Time> refusing_since;
  std::vector<FeatureSnapshot> features;   // Parallel to plan->features().
  std::shared_ptr<const DriftView> drift;  // Null if it has no baseline.
  std::string shown_id = {};               // See StoredConfig.
  bool is_named = false;
  struct Replaced {
    std::string id;
    std::chrono::steady_clock::duration idle;
  };
  std::vector<Replaced> replaced = {};
  std::optional<uint64_t> judged_records = {};  // In the windows of all its versions.

  // Takes in the verdicts on one version, for the features that the present version has too.
  void AddVerdicts(const std::shared_ptr<const DriftView>& view);
};

// Thread-safe. Copies share their counts.
class ConfigMetrics {
 public:
  // With a null `plan` there are no counts per feature, and any plan may add.
  ConfigMetrics(std::string label, std::shared_ptr<const Plan> plan);

  // The metrics for the next version of a named config. The totals carry on, and
  // so do the counts of the features that remain.
  ConfigMetrics Revise(std::shared_ptr<const Plan> plan) const;

  // The memory for a config of this many features. A snapshot takes no more.
  static size_t BytesFor(size_t features);

  const std::string& label() const;

  // Adds a parsed batch, whose parse began at `start`.
  void AddBatch(const Result& result, std::chrono::steady_clock::time_point start) const;
  void AddRefusals(const Refusals& refusals) const;
  // These two are for every batch, whether or not it is parsed.
  void AddRequest(size_t bytes) const;
  void AddAnswer(absl::StatusCode code, double seconds, size_t bytes) const;

  // Call it every few seconds. It starts a period when one is due, and notes when problems begin.
  void Review(std::chrono::steady_clock::time_point now) const;

  ConfigSnapshot Snapshot() const;

 private:
  struct Shared;
  struct Feature;

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<const Plan> plan_;
  // What they point to is guarded by shared_'s mutex, which an annotation cannot say.
  std::vector<std::shared_ptr<Feature>> features_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_CONFIG_METRICS_H_

#include "service/metrics/config_series.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "service/drift/drift_watch.h"

namespace exparse {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// Which features have a series.
enum class Scope : uint8_t { kAll, kRequired, kFloating, kMoments, kRange, kVocabulary, kBaseline };

struct FeatureSeries {
  const char* name;
  const char* help;
  Scope scope;
  std::optional<double> (*value)(const ConfigSnapshot& config, size_t feature);
  const char* reason = nullptr;
  MetricType type = MetricType::Counter;
};

template <auto kGroup, auto kMember>
std::optional<double> Field(const ConfigSnapshot& config, size_t feature) {
  return static_cast<double>(config.features[feature].lifetime.*kGroup.*kMember);
}

template <v1::Reason... kReasons>
std::optional<double> Refused(const ConfigSnapshot& config, size_t feature) {
  return static_cast<double>((config.features[feature].lifetime.refused[kReasons] + ...));
}

std::optional<double> RecentCount(const ConfigSnapshot& config, size_t feature) {
  return static_cast<double>(config.features[feature].recent.moments.count);
}

template <double Spread::* kMember>
std::optional<double> RecentSpread(const ConfigSnapshot& config, size_t feature) {
  const std::optional<Spread> spread = SpreadOf(config.features[feature].recent.moments);
  return spread ? std::optional(*spread.*kMember) : std::nullopt;
}

template <auto kMember>
std::optional<double> Judged(const ConfigSnapshot& config, size_t feature) {
  const Verdict* const verdict = config.features[feature].verdict.get();
  return verdict == nullptr ? std::nullopt : std::optional(static_cast<double>(verdict->*kMember));
}

constexpr char kMismatches[] = "exparse_feature_mismatches_total";
constexpr char kMismatchesHelp[] = "Records refused because of the feature.";
constexpr auto kCounts = &FeatureTotals::counts;
constexpr auto kMoments = &FeatureTotals::moments;

// Rows of one family are adjacent.
constexpr std::array<FeatureSeries, 17> kFeatureSeries = {{
    {"exparse_feature_missing_total", "Records where the feature was absent or had no kind.",
     Scope::kAll, Field<kCounts, &FeatureCounts::missing>},
    {"exparse_feature_empty_total", "Records where the feature was present with no values.",
     Scope::kAll, Field<kCounts, &FeatureCounts::empty>},
    {"exparse_feature_values_total", "Values read, without defaults and padding.", Scope::kAll,
     Field<kCounts, &FeatureCounts::values>},
    {kMismatches, kMismatchesHelp, Scope::kAll, Refused<v1::REASON_DTYPE, v1::REASON_OVERFLOW>,
     "dtype"},
    {kMismatches, kMismatchesHelp, Scope::kAll,
     Refused<v1::REASON_SHAPE, v1::REASON_PARTITION, v1::REASON_INDEX>, "shape"},
    {kMismatches, kMismatchesHelp, Scope::kRequired, Refused<v1::REASON_MISSING>, "required"},
    {"exparse_feature_nan_total", "NaN values read.", Scope::kFloating,
     Field<kCounts, &FeatureCounts::nan>},
    {"exparse_feature_infinite_total", "Infinite values read.", Scope::kFloating,
     Field<kCounts, &FeatureCounts::infinite>},
    {"exparse_feature_out_of_vocabulary_total", "Values read that the feature's vocabulary lacks.",
     Scope::kVocabulary, Field<kCounts, &FeatureCounts::out_of_vocabulary>},
    {"exparse_feature_finite_values_total", "Finite values read.", Scope::kMoments,
     Field<kMoments, &FeatureMoments::count>},
    {"exparse_feature_recent_values", "Finite values read in the last 30 to 60 seconds.",
     Scope::kMoments, RecentCount, nullptr, MetricType::Gauge},
    {"exparse_feature_recent_mean", "Their mean.", Scope::kMoments, RecentSpread<&Spread::mean>,
     nullptr, MetricType::Gauge},
    {"exparse_feature_recent_stddev", "Their standard deviation.", Scope::kMoments,
     RecentSpread<&Spread::deviation>, nullptr, MetricType::Gauge},
    {"exparse_feature_out_of_range_total", "Values outside the range in the config.", Scope::kRange,
     Field<kCounts, &FeatureCounts::out_of_range>},
    {"exparse_feature_drifted", "1 while recent records differ from the baseline.",
     Scope::kBaseline, Judged<&Verdict::drifted>, nullptr, MetricType::Gauge},
    {"exparse_feature_broken", "1 while that difference is a fault, and no mere shift in the mix.",
     Scope::kBaseline, Judged<&Verdict::broken>, nullptr, MetricType::Gauge},
    {"exparse_feature_drift_score", "By how much they differ, from 0 to 1.", Scope::kBaseline,
     Judged<&Verdict::score>, nullptr, MetricType::Gauge},
}};

bool InScope(Scope scope, const Plan& plan, const FeatureInfo& feature) {
  switch (scope) {
    case Scope::kRequired: return feature.required;
    case Scope::kFloating: return IsFloating(feature.dtype);
    case Scope::kMoments:
      return plan.value_statistics() && feature.dtype != v1::DATA_TYPE_STRING &&
             !feature.spec->has_cross();
    case Scope::kRange: return feature.spec->has_range();
    case Scope::kVocabulary: return feature.has_vocabulary;
    default: return true;
  }
}

// A name is its own label unless it is long or has control characters. Then it is
// cut and escaped, and its digest follows a marker. A name that has the marker is
// treated so too, which keeps labels as distinct as names.
std::string FeatureLabel(const std::string& name) {
  constexpr size_t kMaxBytes = 200;
  constexpr size_t kDigestDigits = 32;
  constexpr char kMarker[] = "~sha256:";
  if (name.size() <= kMaxBytes && name.find(kMarker) == std::string::npos &&
      std::none_of(name.begin(), name.end(),
                   [](char c) { return absl::ascii_iscntrl(c) && c != '\n' && c != '\t'; })) {
    return name;
  }
  return absl::StrCat(absl::Utf8SafeCEscape(Abridge(name)), kMarker,
                      Sha256Hex(name).substr(0, kDigestDigits));
}

// `what` is "feature" or "key".
Labels LabelsOf(const std::string& config, const char* what, const std::string& name,
                v1::Section section) {
  Labels labels = {{"config", config}, {what, FeatureLabel(name)}};
  if (section != v1::SECTION_FEATURES)
    labels.push_back({"section", section == v1::SECTION_FEATURE_LISTS ? "list" : "item"});
  return labels;
}

ClientMetric Sample(Labels labels, double value) {
  ClientMetric metric;
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

template <size_t kSize>
ClientMetric HistogramSample(const std::string& config, const std::array<double, kSize>& bounds,
                             const HistogramCounts<kSize>& counts) {
  ClientMetric metric = Sample({{"config", config}}, 0);
  auto& histogram = metric.histogram;
  histogram.sample_sum = counts.sum;
  for (size_t i = 0; i <= kSize; ++i) {
    histogram.sample_count += counts.buckets[i];
    histogram.bucket.push_back(
        {histogram.sample_count, i < kSize ? bounds[i] : std::numeric_limits<double>::infinity()});
  }
  return metric;
}

// Gathers the series of one family after another, and passes them on in parts.
class SeriesWriter {
 public:
  explicit SeriesWriter(absl::FunctionRef<bool(MetricFamily)> emit) : emit_(emit) {}

  void Start(const char* name, const char* help, MetricType type) {
    Flush();
    part_ = {name, help, type, {}};
  }
  void Add(ClientMetric metric) {
    constexpr size_t kSeriesPerPart = 256;
    part_.metric.push_back(std::move(metric));
    if (part_.metric.size() == kSeriesPerPart) Flush();
  }
  // False once `emit` has been.
  bool Flush() {
    MetricFamily part{part_.name, part_.help, part_.type, std::exchange(part_.metric, {})};
    return ok_ = ok_ && (part.metric.empty() || emit_(std::move(part)));
  }

 private:
  absl::FunctionRef<bool(MetricFamily)> emit_;
  MetricFamily part_;
  bool ok_ = true;
};

void AddTotals(const std::vector<ConfigSnapshot>& configs, SeriesWriter& out) {
  out.Start("exparse_examples_total", "Records parsed.", MetricType::Counter);
  for (const ConfigSnapshot& config : configs)
    out.Add(Sample({{"config", config.label}}, static_cast<double>(config.lifetime.examples)));
  out.Start("exparse_items_total", "Items in the ranking lists parsed.", MetricType::Counter);
  for (const ConfigSnapshot& config : configs) {
    if (config.plan == nullptr || config.plan->kind() == RecordKind::kExampleList)
      out.Add(Sample({{"config", config.label}}, static_cast<double>(config.lifetime.items)));
  }
  out.Start("exparse_record_errors_total", "Records refused.", MetricType::Counter);
  for (const ConfigSnapshot& config : configs) {
    for (size_t reason = v1::REASON_MALFORMED; reason < config.lifetime.refused.size(); ++reason) {
      out.Add(Sample(
          {{"config", config.label}, {"reason", ReasonName(static_cast<v1::Reason>(reason))}},
          static_cast<double>(config.lifetime.refused[reason])));
    }
  }
  const auto add_histogram = [&](const char* name, const char* help, const auto& bounds,
                                 auto member) {
    out.Start(name, help, MetricType::Histogram);
    for (const ConfigSnapshot& config : configs)
      out.Add(HistogramSample(config.label, bounds, config.lifetime.*member));
  };
  add_histogram("exparse_features_per_example", "Keys in a record, requested or not.", kCountBounds,
                &ConfigTotals::features_per_example);
  add_histogram("exparse_feature_values_per_example",
                "Values read from a record for requested features.", kCountBounds,
                &ConfigTotals::values_per_example);
  add_histogram("exparse_parse_duration_seconds",
                "Time per batch from record views to tensors and statistics.", kSecondsBounds,
                &ConfigTotals::parse_seconds);
}

void AddBatches(const std::vector<const ConfigSnapshot*>& configs, SeriesWriter& out) {
  using Code = absl::StatusCode;
  // A series that starts at zero lets a query see its first increase.
  constexpr std::array kUsualCodes = {
      Code::kOk,       Code::kCancelled,        Code::kInvalidArgument, Code::kDeadlineExceeded,
      Code::kNotFound, Code::kResourceExhausted};
  out.Start("exparse_batches_total", "Batches answered.", MetricType::Counter);
  for (const ConfigSnapshot* config : configs) {
    for (size_t i = 0; i < config->lifetime.batches.size(); ++i) {
      const auto code = static_cast<Code>(i);
      if (config->lifetime.batches[i] > 0 || std::ranges::count(kUsualCodes, code) > 0)
        out.Add(Sample({{"config", config->label}, {"code", absl::StatusCodeToString(code)}},
                       static_cast<double>(config->lifetime.batches[i])));
    }
  }
  const auto add_bytes = [&](const char* name, const char* help, uint64_t ConfigTotals::* member) {
    out.Start(name, help, MetricType::Counter);
    for (const ConfigSnapshot* config : configs)
      out.Add(Sample({{"config", config->label}}, static_cast<double>(config->lifetime.*member)));
  };
  add_bytes("exparse_received_bytes_total", "Bytes of parse requests.",
            &ConfigTotals::received_bytes);
  add_bytes("exparse_sent_bytes_total", "Bytes of parse responses.", &ConfigTotals::sent_bytes);
  out.Start("exparse_batch_duration_seconds",
            "Time from a batch's arrival until its response is ready.", MetricType::Histogram);
  for (const ConfigSnapshot* config : configs)
    out.Add(HistogramSample(config->label, kSecondsBounds, config->lifetime.batch_seconds));
}

void AddVersions(const std::vector<ConfigSnapshot>& configs, SeriesWriter& out) {
  out.Start("exparse_config_info", "1 for the version that the name now means.", MetricType::Gauge);
  for (const ConfigSnapshot& config : configs) {
    if (config.is_named) out.Add(Sample({{"config", config.label}, {"id", config.shown_id}}, 1));
  }
  out.Start("exparse_replaced_config_idle_seconds",
            "Time since a replaced version that still answers was last used.", MetricType::Gauge);
  for (const ConfigSnapshot& config : configs) {
    for (const auto& [id, idle] : config.replaced)
      out.Add(Sample({{"config", config.label}, {"id", id}},
                     std::chrono::duration<double>(idle).count()));
  }
}

void AddWindows(const std::vector<ConfigSnapshot>& configs, SeriesWriter& out) {
  out.Start("exparse_drift_window_records", "Sampled records that the verdicts rest on.",
            MetricType::Gauge);
  for (const ConfigSnapshot& config : configs) {
    if (config.judged_records)
      out.Add(Sample({{"config", config.label}}, static_cast<double>(*config.judged_records)));
  }
  out.Start("exparse_drift_unsampled_records_total",
            "Records chosen for the sample that the budget had no room for.", MetricType::Counter);
  for (const ConfigSnapshot& config : configs) {
    if (config.drift)
      out.Add(Sample({{"config", config.label}}, static_cast<double>(config.drift->unsampled)));
  }
  out.Start("exparse_new_key_share",
            "The share of recent records with a key that the baseline's lacked.",
            MetricType::Gauge);
  for (const ConfigSnapshot& config : configs) {
    if (config.drift == nullptr) continue;
    for (const NewKey& key : config.drift->report.new_keys)
      out.Add(Sample(LabelsOf(config.label, "key", key.key, key.section), key.share));
  }
}

}  // namespace

bool ForEachConfigSeries(const std::vector<ConfigSnapshot>& configs,
                         const std::vector<ConfigSnapshot>& unresolved,
                         absl::FunctionRef<bool(MetricFamily)> emit) {
  SeriesWriter out(emit);
  std::vector<const ConfigSnapshot*> all;
  for (const auto* snapshots : {&configs, &unresolved}) {
    for (const ConfigSnapshot& config : *snapshots) all.push_back(&config);
  }
  AddBatches(all, out);
  AddVersions(configs, out);
  AddTotals(configs, out);
  AddWindows(configs, out);
  for (const FeatureSeries& series : kFeatureSeries) {
    if (!out.Flush()) return false;
    out.Start(series.name, series.help, series.type);
    for (const ConfigSnapshot& config : configs) {
      for (size_t i = 0; i < config.features.size(); ++i) {
        const FeatureInfo& feature = config.plan->features()[i];
        if (!InScope(series.scope, *config.plan, feature)) continue;
        const std::optional<double> value = series.value(config, i);
        if (!value) continue;
        Labels labels = LabelsOf(config.label, "feature", feature.spec->name(), feature.section);
        if (series.reason != nullptr) labels.push_back({"reason", series.reason});
        out.Add(Sample(std::move(labels), *value));
      }
    }
  }
  return out.Flush();
}

size_t CountFeatureSeries(const Plan& plan) {
  size_t count = 0;
  for (const FeatureInfo& feature : plan.features()) {
    for (const FeatureSeries& series : kFeatureSeries)
      count += series.scope != Scope::kBaseline && InScope(series.scope, plan, feature) ? 1 : 0;
  }
  return count;
}

}  // namespace exparse

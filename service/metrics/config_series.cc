#include "service/metrics/config_series.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "core/text.h"

namespace exparse {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// Which features have a series.
enum class Scope : uint8_t { kAll, kRequired, kFloating, kMoments, kRange };

struct FeatureSeries {
  const char* name;
  const char* help;
  Scope scope;
  double (*value)(const FeatureTotals&);
  const char* reason = nullptr;
  MetricType type = MetricType::Counter;
};

template <auto kGroup, auto kMember>
double Field(const FeatureTotals& totals) {
  return static_cast<double>(totals.*kGroup.*kMember);
}

template <v1::Reason... kReasons>
double Refused(const FeatureTotals& totals) {
  return static_cast<double>((totals.refused[kReasons] + ...));
}

constexpr char kMismatches[] = "exparse_feature_mismatches_total";
constexpr char kMismatchesHelp[] = "Records refused because of the feature.";
constexpr auto kCounts = &FeatureTotals::counts;
constexpr auto kMoments = &FeatureTotals::moments;

// Rows of one family are adjacent.
constexpr std::array<FeatureSeries, 12> kFeatureSeries = {{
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
    {"exparse_feature_finite_values_total", "Finite values read.", Scope::kMoments,
     Field<kMoments, &FeatureMoments::count>},
    {"exparse_feature_values_summed", "The sum of the finite values read.", Scope::kMoments,
     Field<kMoments, &FeatureMoments::sum>, nullptr, MetricType::Gauge},
    {"exparse_feature_squares_total", "The sum of the squares of the finite values read.",
     Scope::kMoments, Field<kMoments, &FeatureMoments::sum_of_squares>},
    {"exparse_feature_out_of_range_total", "Values outside the range in the config.", Scope::kRange,
     Field<kMoments, &FeatureMoments::out_of_range>},
}};

bool InScope(Scope scope, const Plan& plan, const Plan::Feature& feature) {
  const Plan::Column& column = plan.columns()[feature.first_column];
  switch (scope) {
    case Scope::kRequired:
      return feature.spec->has_padded() ? !feature.spec->padded().allow_missing() : column.required;
    case Scope::kFloating: return IsFloating(column.dtype);
    case Scope::kMoments:
      return plan.config().value_statistics() && column.dtype != v1::DATA_TYPE_STRING;
    case Scope::kRange: return feature.spec->has_range();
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

Labels FeatureLabels(const std::string& config, const Plan::Feature& feature) {
  Labels labels = {{"config", config}, {"feature", FeatureLabel(feature.spec->name())}};
  if (feature.section != v1::SECTION_FEATURES) {
    labels.push_back({"section", feature.section == v1::SECTION_FEATURE_LISTS ? "list" : "item"});
  }
  return labels;
}

ClientMetric Sample(Labels labels, double value) {
  ClientMetric metric;
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

template <size_t kSize>
MetricFamily HistogramFamily(const char* name, const char* help,
                             const std::array<double, kSize>& bounds,
                             HistogramCounts<kSize> ConfigTotals::* member,
                             const std::vector<ConfigSnapshot>& configs) {
  MetricFamily family{name, help, MetricType::Histogram, {}};
  for (const ConfigSnapshot& config : configs) {
    const HistogramCounts<kSize>& counts = config.totals.*member;
    auto& histogram = family.metric.emplace_back(Sample({{"config", config.label}}, 0)).histogram;
    histogram.sample_sum = counts.sum;
    for (size_t i = 0; i <= kSize; ++i) {
      histogram.sample_count += counts.buckets[i];
      histogram.bucket.push_back({histogram.sample_count,
                                  i < kSize ? bounds[i] : std::numeric_limits<double>::infinity()});
    }
  }
  return family;
}

void AddFeatureFamilies(const std::vector<ConfigSnapshot>& configs,
                        std::vector<MetricFamily>& families) {
  for (const FeatureSeries& series : kFeatureSeries) {
    if (families.back().name != series.name)
      families.push_back({series.name, series.help, series.type, {}});
    for (const ConfigSnapshot& config : configs) {
      for (size_t i = 0; i < config.features.size(); ++i) {
        const Plan::Feature& feature = config.plan->features()[i];
        if (!InScope(series.scope, *config.plan, feature)) continue;
        Labels labels = FeatureLabels(config.label, feature);
        if (series.reason != nullptr) labels.push_back({"reason", series.reason});
        families.back().metric.push_back(
            Sample(std::move(labels), series.value(config.features[i])));
      }
    }
  }
}

}  // namespace

std::vector<MetricFamily> ConfigSeries(const std::vector<ConfigSnapshot>& configs) {
  MetricFamily examples{"exparse_examples_total", "Records parsed.", MetricType::Counter, {}};
  MetricFamily items{
      "exparse_items_total", "Items in the ranking lists parsed.", MetricType::Counter, {}};
  MetricFamily errors{"exparse_record_errors_total", "Records refused.", MetricType::Counter, {}};
  for (const ConfigSnapshot& config : configs) {
    const ConfigTotals& totals = config.totals;
    examples.metric.push_back(
        Sample({{"config", config.label}}, static_cast<double>(totals.examples)));
    if (config.plan == nullptr || config.plan->kind() == RecordKind::kExampleList) {
      items.metric.push_back(Sample({{"config", config.label}}, static_cast<double>(totals.items)));
    }
    for (size_t reason = v1::REASON_MALFORMED; reason < totals.refused.size(); ++reason) {
      errors.metric.push_back(Sample(
          {{"config", config.label}, {"reason", ReasonName(static_cast<v1::Reason>(reason))}},
          static_cast<double>(totals.refused[reason])));
    }
  }
  std::vector<MetricFamily> families = {
      examples,
      items,
      errors,
      HistogramFamily("exparse_features_per_example", "Keys in a record, requested or not.",
                      kCountBounds, &ConfigTotals::features_per_example, configs),
      HistogramFamily("exparse_feature_values_per_example",
                      "Values read from a record for requested features.", kCountBounds,
                      &ConfigTotals::values_per_example, configs),
      HistogramFamily("exparse_parse_duration_seconds",
                      "Time per batch from record views to tensors and statistics.", kSecondsBounds,
                      &ConfigTotals::parse_seconds, configs)};
  AddFeatureFamilies(configs, families);
  return families;
}

size_t CountFeatureSeries(const Plan& plan) {
  size_t count = 0;
  for (const Plan::Feature& feature : plan.features()) {
    for (const FeatureSeries& series : kFeatureSeries)
      count += InScope(series.scope, plan, feature) ? 1 : 0;
  }
  return count;
}

}  // namespace exparse

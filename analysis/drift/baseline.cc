#include "analysis/drift/baseline.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/numbers.h"
#include "analysis/drift/placeholders.h"
#include "core/base/text.h"
#include "core/base/tfrecord_frame.h"
#include "core/compile/compiler.h"
#include "core/config/document.h"
#include "core/config/first_error.h"
#include "core/config/read_file.h"
#include "core/decode/wire.h"
#include "core/error.h"
#include "exparse/tfx/v1/statistics.pb.h"
#include "io/record_place.h"

namespace exparse {
namespace {

using StatisticsList = tfx::v1::DatasetFeatureStatisticsList;
using KeyStatistics = tfx::v1::FeatureNameStatistics;
using tfx::v1::CommonStatistics;
using tfx::v1::Histogram;

absl::Status NoBaseline() {
  return absl::InvalidArgumentError(
      "it is cut short, or is not a baseline (a DatasetFeatureStatisticsList)");
}

absl::Status MergeBinary(std::string_view bytes, StatisticsList& list, Meter& meter) {
  const absl::StatusOr<DecodedSize> size = MeasureMessage(bytes, *list.GetDescriptor(), meter);
  if (!size.ok()) return absl::IsInvalidArgument(size.status()) ? NoBaseline() : size.status();
  // As much again for what is made of it.
  if (!meter.allowance().Take(2 * size->bytes)) return WhyStopped(meter.allowance());
  return list.MergeFromString(std::string(bytes)) ? absl::OkStatus() : NoBaseline();
}

absl::Status MergeFramed(std::string_view bytes, StatisticsList& list, Meter& meter) {
  absl::Status status;
  const bool whole = tfrecord::ForEachRecord(bytes, [&](std::string_view record) {
    return (status = MergeBinary(record, list, meter)).ok();
  });
  return whole || !status.ok() ? status : NoBaseline();
}

// In binary the first byte is a line feed too, so the text is told by what follows.
bool IsStatisticsText(std::string_view bytes) {
  const size_t start = bytes.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos &&
         (bytes.substr(start).starts_with("datasets") || bytes.substr(start).starts_with("# "));
}

absl::Status DecodeStatistics(std::string_view bytes, StatisticsList& list, Meter& meter) {
  if (tfrecord::StartsWithHeader(bytes)) return MergeFramed(bytes, list, meter);
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  if (!IsStatisticsText(bytes) || !IsUtf8(bytes)) return MergeBinary(bytes, list, meter);
  // Three bytes of text can be a message.
  constexpr size_t kBytesPerByte = 64;
  if (!meter.allowance().Take(kBytesPerByte * bytes.size())) return WhyStopped(meter.allowance());
  FirstError unheard;  // It would quote the file.
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&unheard);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(Document::kMaxNesting);
  return parser.ParseFromString(std::string(bytes), &list) ? absl::OkStatus() : NoBaseline();
}

// None if the histogram is not one of quantiles, or makes no sense.
std::vector<Edge> EdgesOf(const Histogram& histogram) {
  const auto& buckets = histogram.buckets();
  double total = 0;
  double last = buckets.empty() ? 0 : buckets[0].low_value();
  for (const Histogram::Bucket& bucket : buckets) {
    if (!(bucket.high_value() >= std::exchange(last, bucket.high_value()) &&
          bucket.sample_count() >= 0))
      return {};
    total += bucket.sample_count();
  }
  if (histogram.type() != Histogram::QUANTILES || !(total > 0 && std::isfinite(total))) return {};
  std::vector<Edge> edges = {{buckets[0].low_value(), 0, 0}};
  const int step = (buckets.size() + kFineBuckets - 1) / kFineBuckets;
  double count = 0;
  for (int i = 1; i <= buckets.size(); ++i) {
    count += buckets[i - 1].sample_count();
    if (i % step != 0 && i != buckets.size()) continue;
    if (buckets[i - 1].high_value() != edges.back().value)
      edges.push_back({buckets[i - 1].high_value(), count / total, 0});
    edges.back().least_up_to = count / total;
  }
  return edges;
}

// Since TFDV 1.15, a feature list's common counts are of its innermost values. Its steps are
// counted only in its first level, which has no histogram.
CommonStatistics OutermostCounts(const KeyStatistics& key) {
  CommonStatistics common = CommonOf(key);
  if (common.presence_and_valency_stats_size() != 2) return common;
  const auto& steps = common.presence_and_valency_stats(0);
  if (steps.tot_num_values() == common.tot_num_values() &&
      steps.min_num_values() == common.min_num_values() &&
      steps.max_num_values() == common.max_num_values()) {
    return common;
  }
  common.set_num_non_missing(steps.num_non_missing());
  common.set_min_num_values(steps.min_num_values());
  common.set_max_num_values(steps.max_num_values());
  common.set_tot_num_values(steps.tot_num_values());
  common.clear_num_values_histogram();
  return common;
}

// TFDV counts an empty list as present, and older releases a feature with no kind too. Its
// quantiles of the number of values count those zeros, and bound their share.
void ReadCounts(const KeyStatistics& key, double units, KeyBaseline& out) {
  const CommonStatistics common = OutermostCounts(key);
  const auto present = static_cast<double>(common.num_non_missing());
  const auto total = static_cast<double>(common.tot_num_values());
  const auto most = static_cast<double>(common.max_num_values());
  if (present == 0 || most == 0) return;
  std::vector<Edge> edges = EdgesOf(common.num_values_histogram());
  if (edges.empty()) edges = {{static_cast<double>(common.min_num_values()), 0, 0}, {most, 1, 1}};
  if (edges.size() == 2 && edges[0].value == edges[1].value) edges = {{most, 0, 1}};

  double least_empty = 0;
  double most_empty = 0;
  if (const tfx::v1::CustomStatistic& exact = CustomOf(key, baseline_names::kWithValues);
      exact.has_num()) {
    least_empty = most_empty = 1 - exact.num() / present;
  } else if (common.min_num_values() == 0) {
    const auto first_filled =
        std::ranges::find_if(edges, [](const Edge& edge) { return edge.value > 0; });
    least_empty = std::max(edges[0].value == 0 ? edges[0].least_up_to : 0, 1 - total / present);
    most_empty = std::min(first_filled == edges.end() ? 1 : first_filled->most_below,
                          1 - total / most / present);
    if (most == 1 || most_empty < least_empty)
      least_empty = most_empty = 1 - total / most / present;
  }
  if (!(least_empty >= 0 && most_empty < 1)) return;
  out.least_with_values = std::min(1.0, (1 - most_empty) * present / units);
  out.most_with_values = std::min(1.0, (1 - least_empty) * present / units);
  out.records = (1 - most_empty) * present;
  for (const Edge& edge : edges) {
    if (edge.value <= 0) continue;
    out.counts.push_back({edge.value,
                          std::max(0.0, (edge.most_below - least_empty) / (1 - least_empty)),
                          std::max(0.0, (edge.least_up_to - most_empty) / (1 - most_empty))});
  }
  out.values = static_cast<double>(TotalValues(common));
  if (common.presence_and_valency_stats_size() == 2 && total > 0)
    out.values_per_step = out.values / total;
  if (!common.has_num_values_histogram()) out.mean_count = total / out.records;
}

void ReadNumbers(const KeyStatistics& key, KeyBaseline& out) {
  out.numbers = EdgesOf(CustomOf(key, baseline_names::kQuantiles).histogram());
  for (const Histogram& histogram : key.num_stats().histograms()) {
    if (out.numbers.empty()) out.numbers = EdgesOf(histogram);
    if (out.values > 0)
      out.nan_share = std::max(
          out.nan_share, std::min(1.0, static_cast<double>(histogram.num_nan()) / out.values));
  }
  if (out.values > 0)
    out.zero_share = std::min(1.0, static_cast<double>(key.num_stats().num_zeros()) / out.values);
  if (const auto& count = CustomOf(key, baseline_names::kPlaceholders);
      count.has_num() && count.num() >= 0 && out.values > 0)
    out.most_placeholders = std::min(1.0, count.num() / out.values);
}

void ReadStrings(const tfx::v1::StringStatistics& statistics, KeyBaseline& out) {
  double hidden = 0;
  const auto add = [&](const std::string& string, double count) {
    // TFDV's stand-ins for all the strings that are not text, or are long.
    const bool stands_in = string == "__BYTES_VALUE__" || string == "__LARGE_BYTES__";
    if (stands_in) hidden = std::max(hidden, count);
    if (!stands_in && count > 0 && count <= out.values) out.strings.emplace_back(string, count);
  };
  for (const auto& bucket : statistics.rank_histogram().buckets())
    add(bucket.label(), bucket.sample_count());
  if (out.strings.empty()) {
    for (const auto& top : statistics.top_values()) add(top.value(), top.frequency());
  }
  std::ranges::stable_sort(out.strings, std::greater(), &std::pair<std::string, double>::second);
  out.strings.resize(std::min(out.strings.size(), kMostStrings));
  out.has_strings = out.values > 0 && (statistics.unique() > 0 || !out.strings.empty());
  if (!out.has_strings) return;
  const auto unique = static_cast<double>(statistics.unique());
  double most = out.strings.empty() ? out.values - unique + 1 : out.strings.back().second;
  if (unique > 0 && unique <= static_cast<double>(out.strings.size())) most = 0;
  out.most_unlisted = std::clamp(std::max(most, hidden) / out.values, 0.0, 1.0);
  out.most_placeholders = out.most_unlisted;
  for (const auto& [string, count] : out.strings)
    out.most_placeholders += IsPlaceholder(string) ? count / out.values : 0;
}

// TFDV may count strings with a Misra-Gries sketch of 1,024 counters. Once there are more strings
// than that, it adds one error to every count, and the counters then add up to about all the
// values. The error is at most the least count, so only the strings that are far more common have a
// known share.
void DropSketchedCounts(const tfx::v1::StringStatistics& statistics, KeyBaseline& out) {
  constexpr double kCounters = 1024;
  constexpr double kLeastCountOverError = 40;
  if (static_cast<double>(statistics.unique()) <= kCounters || out.strings.empty()) return;
  const double least = out.strings.back().second;
  double counted = least * (kCounters - static_cast<double>(out.strings.size()));
  for (const auto& [string, count] : out.strings) counted += count;
  if (counted < 0.95 * out.values) return;
  const double error = std::min(least, out.values / kCounters);
  out.most_unlisted = std::max(out.most_unlisted, kLeastCountOverError * error / out.values);
  std::erase_if(out.strings,
                [&](const auto& entry) { return entry.second < kLeastCountOverError * error; });
}

// TFDV lists the values of a categorical number as it does strings. Any that it leaves out could
// lie anywhere.
void ReadCategories(KeyBaseline& out) {
  std::map<double, double> shares;
  double unlisted = 1;
  for (const auto& [string, count] : out.strings) {
    double value = 0;
    if (!absl::SimpleAtod(string, &value) || std::isnan(value)) return;
    shares[value] += count / out.values;
    unlisted -= count / out.values;
  }
  if (shares.empty() || unlisted < -1e-6) return;
  out.type = KeyBaseline::Type::kNumbers;
  out.strings.clear();
  double below = 0;
  for (const auto& [value, share] : shares) {
    out.numbers.push_back({value, below + std::max(unlisted, 0.0), std::min(below + share, 1.0)});
    below += share;
  }
}

void AddKeys(const tfx::v1::DatasetFeatureStatistics& dataset, Baseline& baseline) {
  for (const KeyStatistics& key : dataset.features()) {
    const auto place = PlaceOf(key);
    if (!place) continue;
    const CommonStatistics& common = CommonOf(key);
    const bool is_ours = CustomOf(key, baseline_names::kWithValues).has_num();
    baseline.has_every_key |= is_ours;
    const bool of_items = place->first == v1::SECTION_ITEM_FEATURES;
    const double items =
        static_cast<double>(common.num_non_missing()) + static_cast<double>(common.num_missing());
    KeyBaseline& out = baseline.keys[*place] = {};
    ReadCounts(key, of_items ? items : baseline.records, out);
    out.records = std::min(out.records, baseline.records);  // The items of one record are alike.
    if (place->first != v1::SECTION_FEATURE_LISTS) out.values_per_step = 0;
    if (key.has_num_stats()) {
      ReadNumbers(key, out);
    } else {
      out.type = KeyBaseline::Type::kStrings;
      ReadStrings(key.string_stats(), out);
      if (!is_ours) DropSketchedCounts(key.string_stats(), out);
      if (key.type() == KeyStatistics::INT || key.type() == KeyStatistics::FLOAT)
        ReadCategories(out);
    }
  }
}

}  // namespace

std::optional<std::pair<v1::Section, std::string>> PlaceOf(const KeyStatistics& key) {
  const auto& steps = key.path().step();
  if (key.type() == KeyStatistics::STRUCT) return std::nullopt;
  if (steps.size() < 2)
    return std::pair(v1::SECTION_FEATURES, steps.empty() ? key.name() : steps[0]);
  for (const v1::Section section : {v1::SECTION_FEATURE_LISTS, v1::SECTION_ITEM_FEATURES}) {
    if (steps.size() == 2 && steps[0] == baseline_names::kStructs[section])
      return std::pair(section, steps[1]);
  }
  return std::nullopt;
}

const tfx::v1::CustomStatistic& CustomOf(const KeyStatistics& key, std::string_view name) {
  const auto found = std::find_if(key.custom_stats().begin(), key.custom_stats().end(),
                                  [&](const auto& custom) { return custom.name() == name; });
  return found == key.custom_stats().end() ? tfx::v1::CustomStatistic::default_instance() : *found;
}

const CommonStatistics& CommonOf(const KeyStatistics& key) {
  if (key.has_num_stats()) return key.num_stats().common_stats();
  return key.has_string_stats() ? key.string_stats().common_stats()
                                : key.bytes_stats().common_stats();
}

uint64_t TotalValues(const CommonStatistics& common) {
  return common.presence_and_valency_stats_size() == 2
             ? common.presence_and_valency_stats(1).tot_num_values()
             : common.tot_num_values();
}

size_t Baseline::MemoryBytes() const {
  constexpr size_t kOverhead = 32;
  size_t bytes = sizeof(*this);
  for (const auto& entry : keys) {
    const KeyBaseline& key = entry.second;
    bytes += sizeof(entry) + 6 * kOverhead + entry.first.second.size() +
             (key.counts.capacity() + key.numbers.capacity()) * sizeof(Edge) +
             key.strings.capacity() * sizeof(key.strings[0]);
    for (const auto& [string, count] : key.strings) bytes += string.size() + kOverhead;
  }
  return bytes;
}

absl::StatusOr<std::shared_ptr<const Baseline>> ParseBaseline(const std::string& bytes,
                                                              Meter& meter) {
  StatisticsList list;
  EXPARSE_RETURN_IF_ERROR(DecodeStatistics(bytes, list, meter));
  // Sliced statistics have a dataset for each slice. One that is in shards has its name in each.
  const auto is_whole = [](const auto& dataset) { return dataset.name() == "All Examples"; };
  const auto& datasets = list.datasets();
  if (datasets.empty()) return NoBaseline();
  const auto whole = std::find_if(datasets.begin(), datasets.end(), is_whole);
  const std::string& name = (whole == datasets.end() ? datasets[0] : *whole).name();
  auto baseline = std::make_shared<Baseline>();
  for (const auto& dataset : datasets) {
    if (dataset.name() == name) {
      baseline->records = std::max(baseline->records, static_cast<double>(dataset.num_examples()));
    } else if (whole == datasets.end()) {
      return absl::InvalidArgumentError(
          "it has several datasets, and none is named \"All Examples\"");
    }
  }
  if (baseline->records == 0) return NoBaseline();
  for (const auto& dataset : datasets) {
    if (dataset.name() == name) AddKeys(dataset, *baseline);
  }
  if (baseline->keys.empty()) return NoBaseline();
  return baseline;
}

absl::StatusOr<std::shared_ptr<const Baseline>> ReadBaseline(const std::string& path,
                                                             Meter& meter) {
  const absl::StatusOr<std::string> bytes = ReadWholeFile(path, meter);
  auto baseline = bytes.ok() ? ParseBaseline(*bytes, meter) : bytes.status();
  if (!absl::IsInvalidArgument(baseline.status())) return baseline;
  return absl::InvalidArgumentError(PrintableName(path) + ": " +
                                    std::string(baseline.status().message()));
}

}  // namespace exparse

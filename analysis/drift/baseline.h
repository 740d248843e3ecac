// What training data looked like, as far as a comparison needs to know.

#ifndef EXPARSE_ANALYSIS_DRIFT_BASELINE_H_
#define EXPARSE_ANALYSIS_DRIFT_BASELINE_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "exparse/tfx/v1/statistics.pb.h"
#include "exparse/v1/tensor.pb.h"

namespace exparse {

// The baseline of the config NAME is in the file NAME.stats.pb.
inline constexpr std::string_view kBaselineEnding = ".stats.pb";

// The buckets of TFDV's histograms.
inline constexpr int kUsualBuckets = 10;
// What exparse writes of a key, and the most that it reads: quantile buckets, and listed strings.
inline constexpr int kFineBuckets = 40;
inline constexpr size_t kMostStrings = 1000;

// The names that baseline files use. Users store those, so none may change.
namespace baseline_names {
// The struct that holds a section's keys, indexed by v1::Section. The first is TFDV's.
inline constexpr std::array<const char*, 4> kStructs = {"", "", "##SEQUENCE##", "##ITEMS##"};
// Custom statistics: the records in which a key has values, finer quantiles than TFDV's ten, and
// the numbers that are placeholders.
inline constexpr char kWithValues[] = "exparse_with_values";
inline constexpr char kQuantiles[] = "exparse_quantiles";
inline constexpr char kPlaceholders[] = "exparse_placeholders";
}  // namespace baseline_names

// A baseline lists no other string, however common it is.
inline bool CanBeListed(std::string_view string) {
  constexpr size_t kMaxListedBytes = 256;
  return string.size() <= kMaxListedBytes && IsUtf8(string);
}

// One point of a distribution. When values repeat, a quantile gives only a range for the cumulative
// share.
struct Edge {
  double value;
  double most_below;   // At most this share of values is less.
  double least_up_to;  // At least this share is less or equal.
};

struct KeyBaseline {
  enum class Type : uint8_t { kNumbers, kStrings };

  Type type = Type::kNumbers;
  // The share of records, or of items, in which it has values. TFDV's files give only bounds.
  double least_with_values = 0;
  double most_with_values = 0;
  double records = 0;        // How many have values: what the rest is known from.
  std::vector<Edge> counts;  // Of values or steps, where there are any. Like `numbers`, they rise.
  double mean_count = 0;     // Zero unless `counts` are only the least and the greatest.
  double values_per_step = 0;  // Zero if it is no feature list, or if that is not known.
  double values = 0;

  std::vector<Edge> numbers;
  double nan_share = 0;
  double zero_share = 0;
  double most_placeholders = 1;  // A bound on their share of the numbers or the strings.
  bool has_strings = false;      // They were looked at, though none may be text that can be listed.
  std::vector<std::pair<std::string, double>> strings;  // With their counts, the commonest first.
  double most_unlisted = 1;  // No string that is not among those has a larger share.
};

struct Baseline {
  double records = 0;
  // If so, a key that it lacks had no values. TFDV can be told to describe only some of the keys.
  bool has_every_key = false;
  std::map<std::pair<v1::Section, std::string>, KeyBaseline> keys;

  size_t MemoryBytes() const;
};

// The section and the key that these statistics are of. Nothing for a struct, or for what no record
// has.
std::optional<std::pair<v1::Section, std::string>> PlaceOf(
    const tfx::v1::FeatureNameStatistics& key);
const tfx::v1::CommonStatistics& CommonOf(const tfx::v1::FeatureNameStatistics& key);
// Of a feature list, those in all its steps.
uint64_t TotalValues(const tfx::v1::CommonStatistics& common);
// An empty one if the key has none of that name.
const tfx::v1::CustomStatistic& CustomOf(const tfx::v1::FeatureNameStatistics& key,
                                         std::string_view name);

// `bytes` are a DatasetFeatureStatisticsList: binary, in a TFRecord file, or in text format. A
// fault of theirs is INVALID_ARGUMENT, and its message never quotes them.
absl::StatusOr<std::shared_ptr<const Baseline>> ParseBaseline(const std::string& bytes,
                                                              Meter& meter);

// The same for a file, whose name the message starts with.
absl::StatusOr<std::shared_ptr<const Baseline>> ReadBaseline(const std::string& path, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_BASELINE_H_

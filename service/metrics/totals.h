// The counts that are kept for a config, and for each of its features.

#ifndef EXPARSE_SERVICE_METRICS_TOTALS_H_
#define EXPARSE_SERVICE_METRICS_TOTALS_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "core/result.h"

namespace exparse {

// Upper bounds of the histograms' buckets. Each has one more, for the rest.
inline constexpr std::array<double, 26> kCountBounds = {
    0,  1,   2,   3,   4,   6,   8,   12,   16,   24,   32,    48,    64,
    96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096, 16384, 65536, 262144};
inline constexpr std::array<double, 16> kSecondsBounds = {
    1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5};

template <size_t kBounds>
struct HistogramCounts {
  std::array<uint64_t, kBounds + 1> buckets{};  // Not cumulative.
  double sum = 0;

  HistogramCounts& operator+=(const HistogramCounts& other) {
    AddEach(other.buckets, buckets);
    sum += other.sum;
    return *this;
  }
};

using CountHistogram = HistogramCounts<kCountBounds.size()>;

inline uint64_t AllReasons(const ReasonCounts& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

struct ConfigTotals {
  uint64_t examples = 0;
  uint64_t items = 0;
  CountHistogram features_per_example;
  CountHistogram values_per_example;
  HistogramCounts<kSecondsBounds.size()> parse_seconds;
  ReasonCounts refused{};
  std::array<uint64_t, static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1>
      batches{};  // By code.
  HistogramCounts<kSecondsBounds.size()> batch_seconds;
  uint64_t received_bytes = 0;
  uint64_t sent_bytes = 0;

  // A batch that its caller has cancelled has not failed.
  uint64_t failed_batches() const {
    return std::accumulate(
        batches.begin() + static_cast<ptrdiff_t>(absl::StatusCode::kCancelled) + 1, batches.end(),
        uint64_t{0});
  }

  ConfigTotals& operator+=(const ConfigTotals& other) {
    AddEach(other.batches, batches);
    batch_seconds += other.batch_seconds;
    received_bytes += other.received_bytes;
    sent_bytes += other.sent_bytes;
    examples += other.examples;
    items += other.items;
    features_per_example += other.features_per_example;
    values_per_example += other.values_per_example;
    parse_seconds += other.parse_seconds;
    AddEach(other.refused, refused);
    return *this;
  }
};

struct FeatureTotals {
  FeatureCounts counts;
  FeatureMoments moments;
  ReasonCounts refused{};

  FeatureTotals& operator+=(const FeatureTotals& other) {
    counts += other.counts;
    moments += other.moments;
    AddEach(other.refused, refused);
    return *this;
  }
};

struct Spread {
  double mean;
  double deviation;
};

// Nothing if these would give a value away: for a few values, or for values that are all much the
// same, whose deviation would be lost to rounding as well.
inline std::optional<Spread> SpreadOf(const FeatureMoments& moments) {
  constexpr uint64_t kLeastValues = 10;
  constexpr double kLeastRelativeVariance = 1e-11;
  if (moments.count < kLeastValues) return std::nullopt;
  const auto count = static_cast<double>(moments.count);
  const double mean = moments.sum / count;
  const double variance = moments.sum_of_squares / count - mean * mean;
  if (!(variance > kLeastRelativeVariance * mean * mean)) return std::nullopt;
  return Spread{mean, std::sqrt(variance)};
}

// Totals by period. The recent ones are summed afresh and never by subtraction, so that one huge
// value spoils no later sum.
template <typename Totals>
struct Periods {
  Totals current;
  Totals previous;
  Totals before_current;

  Totals WithCurrent(Totals totals) const { return totals += current; }
  Totals lifetime() const { return WithCurrent(before_current); }
  Totals recent() const { return WithCurrent(previous); }

  void StartNext() {
    before_current += current;
    previous = std::exchange(current, {});
  }
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_TOTALS_H_

#include "analysis/statistics/value_summaries.h"

#include <bit>
#include <cmath>
#include <tuple>

#include "analysis/drift/baseline.h"
#include "analysis/drift/placeholders.h"
#include "core/base/text.h"
#include "core/steps/fingerprint.h"

namespace exparse {
namespace {

void AddBucket(double low, double high, double count, tfx::v1::Histogram& out) {
  tfx::v1::Histogram::Bucket& bucket = *out.add_buckets();
  bucket.set_low_value(low);
  bucket.set_high_value(high);
  bucket.set_sample_count(count);
}

void DescribeQuantiles(const Ranks& ranks, double min, double max, uint64_t count, int buckets,
                       tfx::v1::Histogram& out) {
  out.set_type(tfx::v1::Histogram::QUANTILES);
  const auto edge = [&](int i) {
    if (i == 0 || i == buckets) return i == 0 ? min : max;
    return std::clamp(ranks.Quantile(static_cast<double>(i) / buckets), min, max);
  };
  for (int i = 0; i < buckets && count > 0; ++i)
    AddBucket(edge(i), edge(i + 1), static_cast<double>(count) / buckets, out);
}

// A sketch of a billion values has 20 levels, whose vectors may be half empty.
size_t SketchCapacity(size_t memory) {
  constexpr size_t kBytesPerPlace = size_t{24} * 2 * sizeof(double);
  return std::clamp<size_t>(memory / kBytesPerPlace, 64, QuantileSketch::kFullCapacity);
}

}  // namespace

void CountSummary::SelectBucket(size_t count) {
  constexpr int kSignificantBits = 7;
  const int dropped = std::max(static_cast<int>(std::bit_width(count)) - kSignificantBits, 0);
  const auto rounded = static_cast<double>(count >> dropped << dropped);
  auto at = std::ranges::lower_bound(buckets_, rounded, {}, &std::pair<double, uint64_t>::first);
  if (at == buckets_.end() || at->first != rounded) at = buckets_.insert(at, {rounded, 0});
  last_ = static_cast<size_t>(at - buckets_.begin());
}

void CountSummary::Merge(const CountSummary& other) {
  for (const auto& [count, units] : other.buckets_) {
    SelectBucket(static_cast<size_t>(count));
    buckets_[last_].second += units;
  }
  units_ += other.units_;
  total_ += other.total_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

void CountSummary::Describe(uint64_t units, tfx::v1::CommonStatistics& out) const {
  out.set_num_non_missing(units_);
  out.set_num_missing(units - units_);
  if (units_ == 0) return;
  out.set_min_num_values(min_);
  out.set_max_num_values(max_);
  out.set_avg_num_values(
      static_cast<float>(static_cast<double>(total_) / static_cast<double>(units_)));
  out.set_tot_num_values(total_);
  DescribeQuantiles(Ranks(buckets_), static_cast<double>(min_), static_cast<double>(max_), units_,
                    kUsualBuckets, *out.mutable_num_values_histogram());
}

void NumberSummary::Seal(size_t memory) {
  std::vector<double> values = std::move(unsealed_);
  nan_ = std::erase_if(values, [](double value) { return std::isnan(value); });
  count_ = values.size();
  placeholders_ = static_cast<uint64_t>(
      std::ranges::count_if(values, [](double value) { return IsPlaceholder(value); }));
  // In locals, which can stay in registers.
  double min = min_;
  double max = max_;
  double sum = 0;
  uint64_t zeros = 0;
  uint64_t finite = 0;
  for (double& value : values) {
    value += 0.0;  // Makes -0 into 0, so that the order of equal values cannot show.
    min = std::min(min, value);
    max = std::max(max, value);
    zeros += value == 0 ? 1 : 0;
    finite += std::isfinite(value) ? 1 : 0;
    sum += std::isfinite(value) ? value : 0;
  }
  const double mean = finite == 0 ? 0 : sum / static_cast<double>(finite);
  double squares = 0;
  for (const double value : values)
    squares += std::isfinite(value) ? (value - mean) * (value - mean) : 0;
  std::tie(min_, max_, zeros_, finite_, mean_, squares_) =
      std::tuple(min, max, zeros, finite, mean, squares);
  sketch_ = QuantileSketch(std::move(values));
  sketch_.Compact(SketchCapacity(memory));
}

void NumberSummary::Merge(const NumberSummary& other, size_t memory) {
  sketch_.Merge(other.sketch_);
  sketch_.Compact(SketchCapacity(memory));
  count_ += other.count_;
  nan_ += other.nan_;
  zeros_ += other.zeros_;
  placeholders_ += other.placeholders_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  if (other.finite_ == 0) return;
  // By Chan's formula, which loses nothing to a large mean.
  const double share =
      static_cast<double>(other.finite_) / static_cast<double>(finite_ + other.finite_);
  const double distance = other.mean_ - mean_;
  squares_ += other.squares_ + distance * distance * share * static_cast<double>(finite_);
  mean_ += distance * share;
  finite_ += other.finite_;
}

void NumberSummary::Describe(tfx::v1::FeatureNameStatistics& key) const {
  tfx::v1::NumericStatistics& out = *key.mutable_num_stats();
  if (count_ + nan_ == 0) return;
  const Ranks ranks = sketch_.Rank();
  out.set_mean(mean_);
  out.set_std_dev(finite_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(finite_)));
  out.set_num_zeros(zeros_);
  out.set_min(count_ == 0 ? 0 : min_);
  out.set_median(count_ == 0 ? 0 : ranks.Quantile(0.5));
  out.set_max(count_ == 0 ? 0 : max_);
  // Of equal widths, which only TFDV's own pictures use.
  tfx::v1::Histogram& even = *out.add_histograms();
  even.set_num_nan(nan_);
  const int buckets =
      std::isfinite(max_ - min_) && max_ > min_ ? kUsualBuckets : (count_ > 0 ? 1 : 0);
  const auto edge = [&](int i) {
    return i == 0 ? min_ : (i == buckets ? max_ : min_ + (max_ - min_) / buckets * i);
  };
  for (int i = 0; i < buckets; ++i) {
    const uint64_t before = i == 0 ? 0 : ranks.CountUpTo(edge(i));
    AddBucket(edge(i), edge(i + 1), static_cast<double>(ranks.CountUpTo(edge(i + 1)) - before),
              even);
  }
  const auto describe = [&](int count, tfx::v1::Histogram& histogram) {
    histogram.set_num_nan(nan_);
    DescribeQuantiles(ranks, min_, max_, count_, count, histogram);
  };
  describe(kUsualBuckets, *out.add_histograms());
  tfx::v1::CustomStatistic& finer = *key.add_custom_stats();
  finer.set_name(baseline_names::kQuantiles);
  describe(kFineBuckets, *finer.mutable_histogram());
  tfx::v1::CustomStatistic& placeholders = *key.add_custom_stats();
  placeholders.set_name(baseline_names::kPlaceholders);
  placeholders.set_num(static_cast<double>(placeholders_));
}

void StringSummary::Add(std::string_view string) {
  ++count_;
  bytes_ += string.size();
  // The format's labels are text.
  const bool listed = CanBeListed(string);
  all_listed_ &= listed;
  if (!listed || ++top_[string].count == 1) least_hashes_.push_back(Fingerprint64(string));
}

void StringSummary::Seal(size_t memory) {
  std::ranges::sort(least_hashes_);
  Trim(memory);
}

void StringSummary::Merge(const StringSummary& other, size_t memory) {
  top_.Merge(other.top_);
  const auto added = least_hashes_.insert(least_hashes_.end(), other.least_hashes_.begin(),
                                          other.least_hashes_.end());
  std::inplace_merge(least_hashes_.begin(), added, least_hashes_.end());
  has_all_hashes_ &= other.has_all_hashes_;
  all_listed_ &= other.all_listed_;
  count_ += other.count_;
  bytes_ += other.bytes_;
  Trim(memory);
}

void StringSummary::Trim(size_t memory) {
  constexpr size_t kBytesPerString = 128;  // Its slot in a table that may be under half full.
  constexpr size_t kMostHashes = 1024;
  top_.Trim(memory / kBytesPerString, memory / 2);
  least_hashes_.erase(std::unique(least_hashes_.begin(), least_hashes_.end()), least_hashes_.end());
  const size_t kept = std::min(kMostHashes, memory / (4 * sizeof(uint64_t)));
  has_all_hashes_ &= least_hashes_.size() <= kept;
  least_hashes_.resize(std::min(least_hashes_.size(), kept));
  least_hashes_.shrink_to_fit();
}

// The more distinct strings there are, the closer together their least hashes lie.
uint64_t StringSummary::Distinct() const {
  if (has_all_hashes_) return least_hashes_.size();
  const double spanned = std::ldexp(static_cast<double>(least_hashes_.back()), -64);
  return std::min(count_,
                  static_cast<uint64_t>(static_cast<double>(least_hashes_.size() - 1) / spanned));
}

void StringSummary::Describe(tfx::v1::StringStatistics& out) const {
  constexpr size_t kTopValues = 20;
  if (count_ == 0) return;
  const auto ranked = top_.Ranked();
  out.set_avg_length(static_cast<float>(static_cast<double>(bytes_) / static_cast<double>(count_)));
  out.set_unique(top_.is_exact() && all_listed_ ? ranked.size() : Distinct());
  // A long tail of strings that were seen once or twice would only make the file large.
  for (size_t rank = 0; rank < std::min(ranked.size(), kMostStrings) &&
                        (rank < 5 * kTopValues || ranked[rank]->second.count > 2);
       ++rank) {
    const auto& [string, counted] = *ranked[rank];
    auto& bucket = *out.mutable_rank_histogram()->add_buckets();
    bucket.set_low_rank(rank);
    bucket.set_high_rank(rank);
    bucket.set_label(string);
    bucket.set_sample_count(static_cast<double>(counted.count));
    if (rank >= kTopValues) continue;
    auto& top = *out.add_top_values();
    top.set_value(string);
    top.set_frequency(bucket.sample_count());
  }
}

}  // namespace exparse

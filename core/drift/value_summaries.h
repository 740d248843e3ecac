// What a baseline says of one key's numbers, or of its strings. Each takes bounded memory.

#ifndef EXPARSE_CORE_DRIFT_VALUE_SUMMARIES_H_
#define EXPARSE_CORE_DRIFT_VALUE_SUMMARIES_H_

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/drift/baseline.h"
#include "core/drift/quantile_sketch.h"
#include "core/drift/top_counts.h"
#include "core/ids/fingerprint.h"
#include "core/text.h"

namespace exparse {

class NumberSummary {
 public:
  static constexpr int kUsualBuckets = 10;
  static constexpr int kFineBuckets = 40;

  void Add(double value) {
    if (std::isnan(value)) {
      ++nan_;
      return;
    }
    sketch_.Add(value);
    ++count_;
    zeros_ += value == 0 ? 1 : 0;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
    if (std::isinf(value)) return;
    // By Welford's method, which loses nothing to a large mean.
    const double distance = value - mean_;
    mean_ += distance / static_cast<double>(++finite_);
    squares_ += distance * (value - mean_);
  }

  uint64_t count() const { return count_; }
  double min() const { return count_ == 0 ? 0 : min_; }
  double max() const { return count_ == 0 ? 0 : max_; }

  void DescribeQuantiles(int buckets, tfx::v1::Histogram& out) const {
    out.set_type(tfx::v1::Histogram::QUANTILES);
    out.set_num_nan(nan_);
    const QuantileSketch::Ranks ranks = sketch_.Rank();
    const auto edge = [&](int i) {
      return i == 0 ? min_
                    : (i == buckets ? max_ : ranks.Quantile(static_cast<double>(i) / buckets));
    };
    for (int i = 0; i < buckets && count_ > 0; ++i)
      AddBucket(edge(i), edge(i + 1), static_cast<double>(count_) / buckets, out);
  }

  void Describe(tfx::v1::FeatureNameStatistics& key) const {
    tfx::v1::NumericStatistics& out = *key.mutable_num_stats();
    if (count_ + nan_ == 0) return;
    const QuantileSketch::Ranks ranks = sketch_.Rank();
    out.set_mean(mean_);
    out.set_std_dev(finite_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(finite_)));
    out.set_num_zeros(zeros_);
    out.set_min(min());
    out.set_median(count_ == 0 ? 0 : ranks.Quantile(0.5));
    out.set_max(max());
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
    DescribeQuantiles(kUsualBuckets, *out.add_histograms());
    tfx::v1::CustomStatistic& finer = *key.add_custom_stats();
    finer.set_name(baseline_names::kQuantiles);
    DescribeQuantiles(kFineBuckets, *finer.mutable_histogram());
  }

 private:
  static void AddBucket(double low, double high, double count, tfx::v1::Histogram& out) {
    tfx::v1::Histogram::Bucket& bucket = *out.add_buckets();
    bucket.set_low_value(low);
    bucket.set_high_value(high);
    bucket.set_sample_count(count);
  }

  QuantileSketch sketch_;
  uint64_t count_ = 0;
  uint64_t finite_ = 0;
  uint64_t nan_ = 0;
  uint64_t zeros_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  double mean_ = 0;
  double squares_ = 0;
};

class StringSummary {
 public:
  void Add(std::string_view string) {
    constexpr size_t kMaxListedBytes = 256;
    ++count_;
    bytes_ += string.size();
    // The format's labels are text.
    const bool listed = string.size() <= kMaxListedBytes && IsUtf8(string);
    all_listed_ &= listed;
    if (listed && ++top_[string].count > 1) return;
    const uint64_t hash = Fingerprint64(string);
    if (least_hashes_.size() == kHashes && hash >= *least_hashes_.rbegin()) return;
    least_hashes_.insert(hash);
    if (least_hashes_.size() > kHashes) least_hashes_.erase(std::prev(least_hashes_.end()));
  }

  void Describe(tfx::v1::StringStatistics& out) const {
    constexpr size_t kTopValues = 20;
    constexpr size_t kRanks = 1000;
    if (count_ == 0) return;
    const auto ranked = top_.Ranked();
    out.set_avg_length(
        static_cast<float>(static_cast<double>(bytes_) / static_cast<double>(count_)));
    out.set_unique(top_.is_exact() && all_listed_ ? ranked.size() : Distinct());
    // A long tail of strings that were seen once or twice would only make the file large.
    for (size_t rank = 0; rank < std::min(ranked.size(), kRanks) &&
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

 private:
  struct Counted {
    uint64_t count = 0;
  };
  static constexpr size_t kHashes = 1024;

  // The more distinct strings there are, the closer together their least hashes lie.
  uint64_t Distinct() const {
    if (least_hashes_.size() < kHashes) return least_hashes_.size();
    const double spanned = std::ldexp(static_cast<double>(*least_hashes_.rbegin()), -64);
    return std::min(count_, static_cast<uint64_t>((kHashes - 1) / spanned));
  }

  TopCounts<Counted> top_{8192};
  std::set<uint64_t> least_hashes_;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
  bool all_listed_ = true;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DRIFT_VALUE_SUMMARIES_H_

// What a baseline says of one key's counts, numbers and strings.
//
// Each summary takes a batch's values by Add, is sealed, and can then be merged with others.

#ifndef EXPARSE_ANALYSIS_STATISTICS_VALUE_SUMMARIES_H_
#define EXPARSE_ANALYSIS_STATISTICS_VALUE_SUMMARIES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "analysis/statistics/quantile_sketch.h"
#include "analysis/statistics/top_counts.h"
#include "exparse/tfx/v1/statistics.pb.h"

namespace exparse {

// How many values, or steps, each record has.
class CountSummary {
 public:
  void Add(size_t count) {
    min_ = std::min(min_, count);
    max_ = std::max(max_, count);
    total_ += count;
    ++units_;
    if (last_ >= buckets_.size() || buckets_[last_].first != static_cast<double>(count))
      SelectBucket(count);
    ++buckets_[last_].second;
  }
  void Merge(const CountSummary& other);

  uint64_t total() const { return total_; }
  // `units` are all the records or items, with the key or not.
  void Describe(uint64_t units, tfx::v1::CommonStatistics& out) const;
  void Transfer(Archive& archive) { archive(buckets_, units_, total_, min_, max_); }

 private:
  // Points `last_` at the bucket for this count, which is rounded to 7 significant bits.
  void SelectBucket(size_t count);

  std::vector<std::pair<double, uint64_t>> buckets_;  // In rising order.
  size_t last_ = 0;
  uint64_t units_ = 0;
  uint64_t total_ = 0;
  size_t min_ = SIZE_MAX;
  size_t max_ = 0;
};

// In these two, `memory` is roughly the most bytes to hold. With less than kFullSummaryBytes they
// are less precise.
inline constexpr size_t kFullSummaryBytes = size_t{1} << 20;

class NumberSummary {
 public:
  void Add(absl::Span<const double> values) {
    for (const double value : values) unsealed_.push_back(value);
  }
  void Seal(size_t memory);
  void Merge(const NumberSummary& other, size_t memory);
  void Describe(tfx::v1::FeatureNameStatistics& key) const;
  void Transfer(Archive& archive) {
    archive(sketch_, count_, finite_, nan_, zeros_, placeholders_, min_, max_, mean_, squares_);
  }

 private:
  std::vector<double> unsealed_;
  QuantileSketch sketch_;
  uint64_t count_ = 0;  // Without the NaNs.
  uint64_t finite_ = 0;
  uint64_t nan_ = 0;
  uint64_t zeros_ = 0;
  uint64_t placeholders_ = 0;
  double min_ = std::numeric_limits<double>::infinity();
  double max_ = -std::numeric_limits<double>::infinity();
  double mean_ = 0;     // Of the finite values,
  double squares_ = 0;  // and the sum of their squared distances from it.
};

class StringSummary {
 public:
  void Add(std::string_view string);
  void Seal(size_t memory);
  void Merge(const StringSummary& other, size_t memory);
  void Describe(tfx::v1::StringStatistics& out) const;
  void Transfer(Archive& archive) {
    archive(top_, least_hashes_, has_all_hashes_, all_listed_, count_, bytes_);
  }

 private:
  struct Counted {
    uint64_t count = 0;

    void operator+=(const Counted& other) { count += other.count; }
    void Transfer(Archive& archive) { archive(count); }
  };

  void Trim(size_t memory);
  uint64_t Distinct() const;

  TopCounts<Counted> top_;
  std::vector<uint64_t> least_hashes_;  // Of the distinct strings, in rising order once sealed.
  bool has_all_hashes_ = true;
  bool all_listed_ = true;
  uint64_t count_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATISTICS_VALUE_SUMMARIES_H_

#include "analysis/statistics/quantile_sketch.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "hwy/contrib/sort/vqsort.h"

namespace exparse {

Ranks::Ranks(std::vector<std::pair<double, uint64_t>> weighted) : ranks_(std::move(weighted)) {
  for (size_t i = 1; i < ranks_.size(); ++i) ranks_[i].second += ranks_[i - 1].second;
}

double Ranks::Quantile(double share) const {
  const auto rank =
      static_cast<uint64_t>(std::ceil(share * static_cast<double>(ranks_.back().second) - 1e-6));
  return std::ranges::lower_bound(ranks_, std::min(rank, ranks_.back().second), {},
                                  &std::pair<double, uint64_t>::second)
      ->first;
}

uint64_t Ranks::CountUpTo(double value) const {
  const auto after =
      std::ranges::upper_bound(ranks_, value, {}, &std::pair<double, uint64_t>::first);
  return after == ranks_.begin() ? 0 : std::prev(after)->second;
}

namespace {

// Highway pads with the largest finite number in some releases, so infinities are set aside first.
void SortNumbers(std::vector<double>& values) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto first =
      std::partition(values.begin(), values.end(), [](double v) { return v == -kInfinity; });
  const auto end = std::partition(first, values.end(), [](double v) { return v != kInfinity; });
  thread_local const hwy::Sorter sorter;
  sorter(std::to_address(first), static_cast<size_t>(end - first), hwy::SortAscending());
}

}  // namespace

void QuantileSketch::Merge(const QuantileSketch& other) {
  levels_.resize(std::max(levels_.size(), other.levels_.size()));
  for (size_t i = 0; i < other.levels_.size(); ++i) {
    const std::vector<double>& added = other.levels_[i].values;
    levels_[i].values.insert(levels_[i].values.end(), added.begin(), added.end());
  }
}

void QuantileSketch::Compact(size_t capacity) {
  for (size_t i = 0; i < levels_.size(); ++i) {
    const size_t count = levels_[i].values.size();
    if (count < (i == 0 ? 4 * capacity : capacity)) continue;
    if (i + 1 == levels_.size()) levels_.emplace_back();
    Level& level = levels_[i];
    // Pairs move up, so one value of an odd number stays.
    const std::vector<double> left_over(count % 2, level.values.back());
    std::vector<double> paired = std::exchange(level.values, left_over);
    paired.resize(count - count % 2);
    SortNumbers(paired);
    level.keeps_odd = !level.keeps_odd;
    for (size_t at = level.keeps_odd ? 1 : 0; at < paired.size(); at += 2)
      levels_[i + 1].values.push_back(paired[at]);
  }
}

Ranks QuantileSketch::Rank() const {
  std::vector<std::pair<double, uint64_t>> weighted;
  for (size_t i = 0; i < levels_.size(); ++i) {
    std::vector<double> sorted = levels_[i].values;
    SortNumbers(sorted);
    const auto middle = static_cast<ptrdiff_t>(weighted.size());
    for (const double value : sorted) weighted.emplace_back(value, uint64_t{1} << i);
    std::inplace_merge(weighted.begin(), weighted.begin() + middle, weighted.end());
  }
  return Ranks(std::move(weighted));
}

}  // namespace exparse

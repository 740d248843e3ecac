#include "core/drift/quantile_sketch.h"

#include <algorithm>
#include <cmath>

namespace exparse {

void QuantileSketch::Add(double value) {
  constexpr size_t kFirstCapacity = 8192;
  constexpr size_t kCapacity = 2048;
  levels_[0].values.push_back(value);
  for (size_t i = 0; levels_[i].values.size() >= (i == 0 ? kFirstCapacity : kCapacity); ++i) {
    if (i + 1 == levels_.size()) levels_.emplace_back();
    Level& level = levels_[i];
    std::ranges::sort(level.values);
    level.keeps_odd = !level.keeps_odd;
    for (size_t at = level.keeps_odd ? 1 : 0; at < level.values.size(); at += 2)
      levels_[i + 1].values.push_back(level.values[at]);
    level.values.clear();
  }
}

QuantileSketch::Ranks QuantileSketch::Rank() const {
  Ranks all;
  for (size_t i = 0; i < levels_.size(); ++i) {
    for (const double value : levels_[i].values) all.ranks_.emplace_back(value, uint64_t{1} << i);
  }
  std::ranges::sort(all.ranks_);
  for (size_t i = 1; i < all.ranks_.size(); ++i) all.ranks_[i].second += all.ranks_[i - 1].second;
  return all;
}

double QuantileSketch::Ranks::Quantile(double share) const {
  const auto rank =
      static_cast<uint64_t>(std::ceil(share * static_cast<double>(ranks_.back().second) - 1e-6));
  return std::ranges::lower_bound(ranks_, std::min(rank, ranks_.back().second), {},
                                  &std::pair<double, uint64_t>::second)
      ->first;
}

uint64_t QuantileSketch::Ranks::CountUpTo(double value) const {
  const auto after =
      std::ranges::upper_bound(ranks_, value, {}, &std::pair<double, uint64_t>::first);
  return after == ranks_.begin() ? 0 : std::prev(after)->second;
}

}  // namespace exparse

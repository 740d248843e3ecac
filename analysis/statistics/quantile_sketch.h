// The quantiles of any number of values, in memory that grows with the logarithm of that number.

#ifndef EXPARSE_ANALYSIS_STATISTICS_QUANTILE_SKETCH_H_
#define EXPARSE_ANALYSIS_STATISTICS_QUANTILE_SKETCH_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "analysis/statistics/archive.h"

namespace exparse {

// Values in rising order, each with the number of values up to and including it.
class Ranks {
 public:
  // The values are in rising order, and each comes with how often it occurs.
  explicit Ranks(std::vector<std::pair<double, uint64_t>> weighted);

  // The least value that has this share of all at or below it. There must be some values.
  double Quantile(double share) const;
  uint64_t CountUpTo(double value) const;

 private:
  std::vector<std::pair<double, uint64_t>> ranks_;
};

// Values are kept in levels, where one of level n stands for 2^n. A level that is full is sorted,
// and every other value moves up. The same calls in the same order give the same result.
class QuantileSketch {
 public:
  // With this capacity the sketch is exact up to 8,191 values, and beyond that a rank is off by a
  // few thousandths at most. The error grows in inverse proportion to the capacity.
  static constexpr size_t kFullCapacity = 2048;

  QuantileSketch() = default;
  // None of the values is NaN.
  explicit QuantileSketch(std::vector<double> values) : levels_{{std::move(values)}} {}

  void Merge(const QuantileSketch& other);
  // Leaves under `capacity` values in each level, and under four times that in the first.
  void Compact(size_t capacity);
  Ranks Rank() const;
  void Transfer(Archive& archive) { archive(levels_); }

 private:
  struct Level {
    std::vector<double> values;
    bool keeps_odd = false;  // It alternates, so that the errors cancel.

    void Transfer(Archive& archive) { archive(values, keeps_odd); }
  };

  std::vector<Level> levels_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATISTICS_QUANTILE_SKETCH_H_

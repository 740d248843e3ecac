// The quantiles of any number of values, in memory that grows with the logarithm of that.

#ifndef EXPARSE_CORE_DRIFT_QUANTILE_SKETCH_H_
#define EXPARSE_CORE_DRIFT_QUANTILE_SKETCH_H_

#include <cstdint>
#include <utility>
#include <vector>

namespace exparse {

// Values are kept in levels, where one of level n stands for 2^n. A level that fills is sorted, and
// every other value moves up. It is exact up to 8,191 values, and beyond that a rank is off by a
// few thousandths at most. The same values in the same order give the same result.
class QuantileSketch {
 public:
  // Of what it holds: values in rising order, each with the number of values up to and with it.
  class Ranks {
   public:
    // The least value that has this share of all at or below it. There must be some.
    double Quantile(double share) const;
    uint64_t CountUpTo(double value) const;

   private:
    friend class QuantileSketch;
    std::vector<std::pair<double, uint64_t>> ranks_;
  };

  // Not NaN.
  void Add(double value);
  Ranks Rank() const;

 private:
  struct Level {
    std::vector<double> values;
    bool keeps_odd = false;  // It alternates, so that the errors cancel.
  };

  std::vector<Level> levels_ = std::vector<Level>(1);
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DRIFT_QUANTILE_SKETCH_H_

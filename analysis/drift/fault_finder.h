// Tells a fault in a key from a shift in its mix of values.
//
// Healthy traffic moves between the values that the baseline knows. If each part of it swings by
// 60% either way, no share grows more than fourfold. A fault makes a new kind of value: it
// multiplies a bin's share fivefold, leaves next to nothing outside one bin, or makes one ID
// common.

#ifndef EXPARSE_ANALYSIS_DRIFT_FAULT_FINDER_H_
#define EXPARSE_ANALYSIS_DRIFT_FAULT_FINDER_H_

#include <optional>
#include <string>

#include "analysis/drift/comparison.h"

namespace exparse {

class FaultFinder {
 public:
  // A cause names the baseline's strings only if `reveal`.
  FaultFinder(const Comparison& comparison, const Tally& tally, bool reveal);

  // The cause of the key's largest fault, if any has moved more than `least_change` of its units or
  // values.
  std::optional<std::string> Find(const Comparison::Key& key, double least_change) const;

 private:
  class Search;

  const Comparison& comparison_;
  const Tally& tally_;
  const bool reveal_;
  // If some keys come in runs, such as a user's in one user's candidates, about how many runs.
  std::optional<double> groups_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_FAULT_FINDER_H_

// A key's values beside the baseline's, in a few bars.

#ifndef EXPARSE_ANALYSIS_DRIFT_CHART_H_
#define EXPARSE_ANALYSIS_DRIFT_CHART_H_

#include <string>
#include <vector>

#include "analysis/drift/comparison.h"

namespace exparse {

struct Bar {
  std::string label;  // Short.
  std::string title;  // In full.
  double baseline_share;
  double live_share;
};

// The first is the records with no values, and the others divide the rest by their values. The
// labels give the baseline's strings and edges only if `reveal`, and otherwise their ranks.
std::vector<Bar> ChartOf(const Comparison::Key& key, const Tally& tally, bool reveal);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_CHART_H_

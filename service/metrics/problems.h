// What a feature's recent counts show to be wrong with it, with no baseline to go by.

#ifndef EXPARSE_SERVICE_METRICS_PROBLEMS_H_
#define EXPARSE_SERVICE_METRICS_PROBLEMS_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/plan.h"
#include "service/metrics/totals.h"

namespace exparse {

// How often a feature has been missing, been empty and had unknown words, over the last few hours
// in which nothing was wrong with it. So a fault that lasts never becomes its usual rate.
class UsualRates {
 public:
  // Takes in a period of about half a minute.
  void Learn(const FeatureCounts& counts, uint64_t units);

  // Each way in which these counts are worse than its usual rate, in plain words.
  std::vector<std::string> Anomalies(const FeatureInfo& feature, const FeatureCounts& counts,
                                     uint64_t units) const;

 private:
  struct Share {
    double part = 0;
    double whole = 0;
    double evidence = 0;  // In records or items.
  };
  using Shares = std::array<Share, 3>;

  static Shares SharesOf(const FeatureCounts& counts, uint64_t units);

  Shares usual_{};
};

// What is wrong however usual it is: refusals, and values that are not finite or are out of range.
std::vector<std::string> PlainFaults(const FeatureTotals& recent);

// Such as "3 records refused: dtype, shape". Empty if there are none.
std::string DescribeRefusals(const ReasonCounts& refused);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_PROBLEMS_H_

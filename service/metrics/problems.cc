#include "service/metrics/problems.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/drift/verdict.h"
#include "core/error.h"

namespace exparse {

UsualRates::Shares UsualRates::SharesOf(const FeatureCounts& counts, uint64_t units) {
  const auto share = [units](uint64_t part, uint64_t whole) {
    return Share{static_cast<double>(part), static_cast<double>(whole),
                 static_cast<double>(std::min(whole, units))};
  };
  return {share(counts.missing, units), share(counts.empty, units),
          share(counts.out_of_vocabulary, counts.values)};
}

void UsualRates::Learn(const FeatureCounts& counts, uint64_t units) {
  constexpr double kKept = 1 - 1.0 / 720;  // It forgets over about six hours.
  const Shares shares = SharesOf(counts, units);
  for (size_t i = 0; i < shares.size() && units > 0; ++i) {
    usual_[i] = {kKept * usual_[i].part + shares[i].part, kKept * usual_[i].whole + shares[i].whole,
                 kKept * usual_[i].evidence + shares[i].evidence};
  }
}

std::vector<std::string> UsualRates::Anomalies(const FeatureInfo& feature,
                                               const FeatureCounts& counts, uint64_t units) const {
  constexpr std::array<const char*, 3> kStates = {"missing", "empty", "unknown words"};
  const Shares shares = SharesOf(counts, units);
  std::vector<std::string> anomalies;
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i].evidence == 0 || usual_[i].evidence == 0) continue;
    const double now = shares[i].part / shares[i].whole;
    const double then = usual_[i].part / usual_[i].whole;
    if (now - then <= kDefaultDriftThreshold ||
        !DifferBeyondChance(now, shares[i].evidence, then, usual_[i].evidence))
      continue;
    const char* wholes = UnitName(feature.section);
    anomalies.push_back(absl::StrCat(kStates[i], " in ", WholePercent(now), " of ",
                                     i == 2 ? "values" : wholes, ", usually ", WholePercent(then)));
  }
  return anomalies;
}

std::string DescribeRefusals(const ReasonCounts& refused) {
  std::vector<std::string> reasons;
  for (size_t reason = 0; reason < refused.size(); ++reason) {
    if (refused[reason] > 0) reasons.push_back(ReasonName(static_cast<v1::Reason>(reason)));
  }
  const uint64_t count = AllReasons(refused);
  return count == 0 ? ""
                    : absl::StrCat(count, count == 1 ? " record" : " records",
                                   " refused: ", absl::StrJoin(reasons, ", "));
}

std::vector<std::string> PlainFaults(const FeatureTotals& recent) {
  std::vector<std::string> faults;
  if (AllReasons(recent.refused) > 0) faults.push_back(DescribeRefusals(recent.refused));
  const auto add = [&](uint64_t count, const char* what) {
    if (count > 0)
      faults.push_back(absl::StrCat(
          WholePercent(static_cast<double>(count) / static_cast<double>(recent.counts.values)),
          " of values are ", what));
  };
  add(recent.counts.nan + recent.counts.infinite, "NaN or infinite");
  add(recent.counts.out_of_range, "outside the config's range");
  return faults;
}

}  // namespace exparse

// Says which features are broken or have drifted from the baseline, and how.

#ifndef EXPARSE_ANALYSIS_DRIFT_VERDICT_H_
#define EXPARSE_ANALYSIS_DRIFT_VERDICT_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/drift/comparison.h"

namespace exparse {

// Nothing is judged on fewer records.
inline constexpr uint64_t kLeastJudgedRecords = 100;
inline constexpr double kDefaultDriftThreshold = 0.1;

struct Verdict {
  bool judged = false;  // False if the feature is excluded, or the records are too few.
  // Its score is over the feature's threshold, and more than chance would give.
  bool drifted = false;
  // Its change is a fault, and no mere shift in its mix of values. It then counts as drifted too,
  // whatever its score.
  bool broken = false;
  // From 0 to 1: roughly the share of records or values that have changed.
  double score = 0;
  std::string cause;  // In plain words, if it has drifted.
  std::string fault;  // The same, if it is broken.
  // The baseline does not describe the key's values, or has them as another type.
  bool only_presence = false;

  // A worse verdict has a greater rank.
  std::tuple<bool, bool, double> rank() const { return {broken, drifted, score}; }

  // For a feature that has drifted: its fault if it is broken, and else `lead` and its cause.
  std::string Explain(const std::string& lead = "") const {
    return broken ? "broken: " + fault : lead + cause;
  }
};

struct NewKey {
  v1::Section section;
  std::string key;
  double share;  // Of records.
};

// It holds shares and the names of keys, and never a value of the records.
struct Report {
  uint64_t records = 0;
  std::vector<Verdict> features;  // Parallel to Plan::features().
  // Those that at least 1% of records have and the baseline's had not, the commonest first.
  std::vector<NewKey> new_keys;
};

// A cause names the baseline's strings only if `reveal`, and otherwise gives their rank.
Report Judge(const Comparison& comparison, const Tally& tally, bool reveal);

// True if two shares, of these many records, differ by more than chance gives once in 100,000
// times.
bool DifferBeyondChance(double share, double records, double other_share, double other_records);

// Such as "15%". Only none is 0%, and only all is 100%.
std::string WholePercent(double share);

// Such as "the baseline's string 2 by rank", or the string itself in quotes.
std::string NameOfGroup(const Comparison::Key& key, size_t group, bool reveal);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_VERDICT_H_

// Finds a value that is far commoner than the rest, in constant memory and without keeping it.

#ifndef EXPARSE_ANALYSIS_DRIFT_FREQUENT_VALUES_H_
#define EXPARSE_ANALYSIS_DRIFT_FREQUENT_VALUES_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace exparse {

// Values fall into buckets by their hashes, and each bucket holds a majority vote (Boyer and
// Moore). A value wins its bucket if it outweighs the others there together, which are about a 32nd
// of all.
class FrequentValues {
 public:
  struct Candidate {
    uint64_t hash = 0;
    float lead = 0;
    float weight = 0;   // Since it took its bucket.
    uint32_t bin = 0;   // Where the tally has counted it.
    uint32_t runs = 0;  // It has come in at least this many runs of records.
  };
  static constexpr size_t kBuckets = 32;

  void Add(const Candidate& other) {
    Candidate& held = buckets_[other.hash % kBuckets];
    if (held.hash == other.hash) {
      held = {other.hash, held.lead + other.lead, held.weight + other.weight, other.bin,
              held.runs + other.runs};
    } else if (const float lead = held.lead - other.lead; lead >= 0) {
      held.lead = lead;
    } else {
      held = {other.hash, -lead, other.weight, other.bin, other.runs};
    }
  }
  void operator+=(const FrequentValues& other) {
    for (const Candidate& candidate : other.buckets_) {
      if (candidate.lead > 0) Add(candidate);
    }
  }

  const std::array<Candidate, kBuckets>& candidates() const { return buckets_; }

 private:
  std::array<Candidate, kBuckets> buckets_{};
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_FREQUENT_VALUES_H_

// Compares records with a baseline. Files and live traffic both go through this. Start reading
// here.
//
//   auto comparison = Comparison::Make(plan, baseline);
//   Tally tally = comparison->NewTally(/*max_new_keys=*/1000);
//   comparison->Add(records, /*weight=*/1, meter, tally);
//   Report report = Judge(*comparison, tally, /*reveal=*/true);

#ifndef EXPARSE_ANALYSIS_DRIFT_COMPARISON_H_
#define EXPARSE_ANALYSIS_DRIFT_COMPARISON_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include <optional>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "analysis/drift/baseline.h"
#include "analysis/drift/frequent_values.h"
#include "analysis/statistics/top_counts.h"
#include "core/plan.h"
#include "core/record_batch.h"
#include "core/result.h"
#include "core/survey/record_walker.h"

namespace exparse {

// Counts of records, in bins that the baseline sets. A tally holds no value of the records, but for
// the hashes of frequent ones, which no report shows. Its size does not depend on them. A sampled
// record is counted with the weight of all that it stands for.
struct Tally {
  struct NewKey {
    double count = 0;      // Of records, by weight.
    uint64_t sampled = 0;  // The same, with each counted once.
    uint64_t last_record = 0;

    void operator+=(const NewKey& other) {
      count += other.count;
      sampled += other.sampled;
    }
  };

  // Digests of one key: in this record, in the last, and in two far back.
  struct Trail {
    uint64_t now = 0;
    uint64_t last = 0;
    uint64_t far = 0;
    uint64_t next_far = 0;
  };

  size_t max_new_keys = 0;  // In each section. Beyond that the rarest are forgotten.
  uint64_t records = 0;
  double weight = 0;  // Of the records, and the sum of its squares.
  double squared_weight = 0;
  double items = 0;
  std::vector<double> bins;
  // For each bin, in how many runs it was counted. A "run" is consecutive records of one batch that
  // have the same values for a key, as one user's candidates do.
  std::vector<uint32_t> runs;
  bool knows_batches = false;            // Otherwise the records are from files.
  std::vector<FrequentValues> frequent;  // See Key::frequent.
  std::map<v1::Section, TopCounts<NewKey>> new_keys;
  // By key, of the bins that it fell in and of its values.
  std::vector<Trail> bin_trails;
  std::vector<Trail> value_trails;

  // What a key of this section is present or missing in.
  double UnitsOf(v1::Section section) const {
    return section == v1::SECTION_ITEM_FEATURES ? items : weight;
  }

  // Both are of one comparison.
  Tally& operator+=(const Tally& other);
};

// Immutable.
class Comparison {
 public:
  // The bins that every key has.
  enum Slot : uint8_t {
    // Units, which are records or items.
    kWithValues,
    kEmpty,
    kUnreadable,
    kWithoutValues,  // Only its runs are counted.
    // Records whose bins differ from those of the last record, and of one far back.
    kNearChanges,
    kFarChanges,
    // The same for their values.
    kNearValueChanges,
    kFarValueChanges,
    // Sums over the units: of their values or steps, their values, the squares of that, NaNs,
    // zeros and placeholders.
    kCounted,
    kValues,
    kSquaredValues,
    kNan,
    kZeros,
    kPlaceholders,
    kSlots
  };

  // Some of the baseline's strings. The last group is all those that it does not list.
  struct StringGroup {
    size_t first_rank;
    size_t size;
    double share;
  };

  // One key that the plan reads. Each edge has a bin for what lies below it and one for what equals
  // it, and there is a last bin for the rest.
  struct Key {
    const KeyInfo* info;
    const KeyBaseline* baseline;  // If that lacks the key, one of no records with values.
    // False if the baseline lacks the key, and may only have left it out.
    bool is_known;
    // False if the baseline has the key's values as another type, as when the config decodes bytes.
    bool comparable;
    std::vector<Edge> numbers;  // The baseline's, as the key's dtype would hold them.
    std::vector<StringGroup> groups;
    absl::flat_hash_map<std::string_view, uint32_t> group_of;
    // By how much the groups' shares may be too high, from being chosen for their counts.
    double selection_bias = 0;
    // Its values rarely repeat, as IDs do.
    bool is_like_id = false;
    // Its place in Tally::frequent, if its bins hold values that could become frequent unseen.
    std::optional<size_t> frequent;
    // In Tally::bins: its slots, then the bins of its counts, then those of its values.
    size_t first_slot;
    size_t first_count_bin;
    size_t first_value_bin;
    size_t end_bin;

    // The last group has every string that no other group lists.
    size_t GroupOf(std::string_view string) const {
      const auto found = group_of.find(string);
      return found == group_of.end() ? groups.size() - 1 : found->second;
    }
  };

  // Fails if the baseline has none of the keys that the plan reads.
  static absl::StatusOr<std::shared_ptr<const Comparison>> Make(
      std::shared_ptr<const Plan> plan, std::shared_ptr<const Baseline> baseline);

  const Plan& plan() const { return *plan_; }
  const Baseline& baseline() const { return *baseline_; }
  // Parallel to Plan::keys().
  absl::Span<const Key> keys() const { return keys_; }

  Tally NewTally(size_t max_new_keys) const;
  // Counts each record whether or not a parse would refuse it, unless it is too damaged to have
  // keys. If the meter's job stops, the records are counted only in part. For live traffic,
  // `batches` has the number of each record's batch.
  void Add(const RecordBatch& records, double weight, Meter& meter, Tally& tally,
           absl::Span<const uint64_t> batches = {}) const;

  // Beside the plan and the baseline, and of each tally.
  size_t MemoryBytes() const;
  size_t TallyBytes(size_t max_new_keys) const;

 private:
  class Counter;

  Comparison(std::shared_ptr<const Plan> plan, std::shared_ptr<const Baseline> baseline);
  void AddKey(const KeyInfo& info);

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<const Baseline> baseline_;
  std::vector<Key> keys_;
  // The keys that had values in the baseline, by section.
  std::map<v1::Section, absl::flat_hash_set<std::string_view>> known_;
  size_t bins_ = 0;
  size_t frequent_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_COMPARISON_H_

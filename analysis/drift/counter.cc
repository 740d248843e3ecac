// Counts records into a tally.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "analysis/drift/comparison.h"
#include "analysis/drift/placeholders.h"
#include "core/steps/fingerprint.h"

namespace exparse {
namespace {

size_t BinOf(const std::vector<Edge>& edges, double value) {
  const auto at = std::ranges::lower_bound(edges, value, {}, &Edge::value);
  return 2 * static_cast<size_t>(at - edges.begin()) +
         (at != edges.end() && at->value == value ? 1 : 0);
}

uint64_t HashOf(double number) {
  const uint64_t bits = std::bit_cast<uint64_t>(number);
  const uint64_t mixed = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
  return mixed ^ mixed >> 32;
}

void Mix(uint64_t value, uint64_t& digest) { digest = 1'000'003 * digest + value + 1; }

}  // namespace

class Comparison::Counter {
 public:
  Counter(const Comparison& comparison, double weight, Tally& tally)
      : comparison_(comparison),
        weight_(weight),
        tally_(tally),
        last_record_(tally.bins.size()),
        units_(comparison.keys_.size()),
        starts_run_(comparison.keys_.size()) {}

  void Count(const Observation& observation) {
    const Key* const key = observation.requested ? &comparison_.keys_[observation.id] : nullptr;
    if (observation.count > 0 && observation.is_nameable() && IsNew(observation, key)) {
      TopCounts<Tally::NewKey>& new_keys = tally_.new_keys[observation.section];
      Tally::NewKey& seen = new_keys[observation.key];
      if (std::exchange(seen.last_record, tally_.records + 1) != tally_.records + 1)
        seen += {weight_, 1};
      new_keys.Trim(tally_.max_new_keys);
    }
    if (key == nullptr) return;
    key_ = observation.id;
    Add(key->first_slot +
        (observation.unreadable ? kUnreadable : (observation.count > 0 ? kWithValues : kEmpty)));
    if (observation.unreadable || observation.count == 0) return;
    ++units_[key_];
    const auto values = static_cast<double>(observation.values);
    double* const slots = &tally_.bins[key->first_slot];
    slots[kCounted] += weight_ * static_cast<double>(observation.count);
    slots[kValues] += weight_ * values;
    slots[kSquaredValues] += weight_ * values * values;
    Add(key->first_count_bin +
        BinOf(key->baseline->counts, static_cast<double>(observation.count)));
    for (const double number : observation.numbers) CountNumber(*key, number);
    for (const StringRef& string :
         key->groups.empty() ? absl::Span<const StringRef>() : observation.strings)
      CountString(*key, {string.data, string.size});
  }

  void EndRecord(size_t items, bool starts_batch) {
    for (size_t i = 0; i < units_.size(); ++i) {
      const Key& key = comparison_.keys_[i];
      CountChanges(tally_.bin_trails[i], key.first_slot + kNearChanges);
      starts_run_[i] =
          CountChanges(tally_.value_trails[i], key.first_slot + kNearValueChanges) || starts_batch;
      const size_t units = key.info->section == v1::SECTION_ITEM_FEATURES ? items : 1;
      if (std::exchange(units_[i], 0) < units && starts_run_[i])
        ++tally_.runs[key.first_slot + kWithoutValues];
    }
    for (const auto& [key, bin] : touched_) tally_.runs[bin] += starts_run_[key] ? 1 : 0;
    // A value's run is counted once, however often the record has it.
    std::ranges::sort(values_, {},
                      [](const auto& value) { return std::pair(value.first, value.second.hash); });
    for (size_t i = 0; i < values_.size(); ++i) {
      auto [key, value] = values_[i];
      const bool repeats =
          i > 0 && values_[i - 1].first == key && values_[i - 1].second.hash == value.hash;
      value.runs = starts_run_[key] && !repeats ? 1 : 0;
      tally_.frequent[comparison_.keys_[key].frequent.value_or(0)].Add(value);
    }
    touched_.clear();
    values_.clear();
    ++tally_.records;
    tally_.weight += weight_;
    tally_.squared_weight += weight_ * weight_;
    tally_.items += weight_ * static_cast<double>(items);
  }

 private:
  // Past this many in a record, its further values are not looked at for being frequent.
  static constexpr size_t kMostValues = size_t{1} << 14;

  bool IsNew(const Observation& observation, const Key* key) const {
    if (key != nullptr) return key->is_known && key->baseline->most_with_values == 0;
    const auto section = comparison_.known_.find(observation.section);
    return section == comparison_.known_.end() || !section->second.contains(observation.key);
  }

  void Touch(size_t bin) {
    tally_.bins[bin] += weight_;
    if (std::exchange(last_record_[bin], tally_.records + 1) != tally_.records + 1)
      touched_.emplace_back(key_, bin);
  }
  void Add(size_t bin) {
    Touch(bin);
    Mix(bin, tally_.bin_trails[key_].now);
    Mix(bin, tally_.value_trails[key_].now);
  }
  void AddValue(uint64_t hash, size_t bin, bool may_be_frequent) {
    Add(bin);
    Mix(hash, tally_.value_trails[key_].now);
    if (may_be_frequent && values_.size() < kMostValues)
      values_.push_back({key_,
                         {hash, static_cast<float>(weight_), static_cast<float>(weight_),
                          static_cast<uint32_t>(bin), 0}});
  }

  void CountNumber(const Key& key, double number) {
    if (std::isnan(number)) return Add(key.first_slot + kNan);
    if (number == 0) Touch(key.first_slot + kZeros);
    if (IsPlaceholder(number)) Touch(key.first_slot + kPlaceholders);
    AddValue(HashOf(number), key.first_value_bin + BinOf(key.numbers, number), key.is_like_id);
  }

  void CountString(const Key& key, std::string_view string) {
    const size_t group = key.GroupOf(string);
    const bool is_alone = key.groups[group].size == 1;
    if (IsPlaceholder(string)) Touch(key.first_slot + kPlaceholders);
    AddValue(is_alone ? 0 : Fingerprint64(string), key.first_value_bin + group,
             !is_alone && CanBeListed(string));
  }

  // `slot` counts the changes from the last record, and the next slot those from one far back.
  // Returns true if there is one from the last.
  bool CountChanges(Tally::Trail& trail, size_t slot) {
    constexpr uint64_t kFar = 256;
    if (tally_.records == 0) trail.last = trail.next_far = trail.now;
    if (tally_.records % kFar == 0) trail.far = std::exchange(trail.next_far, trail.now);
    const bool changed = trail.now != trail.last;
    tally_.bins[slot] += changed ? weight_ : 0;
    tally_.bins[slot + 1] += trail.now != trail.far ? weight_ : 0;
    trail.last = std::exchange(trail.now, 0);
    return changed;
  }

  const Comparison& comparison_;
  const double weight_;
  Tally& tally_;
  std::vector<uint64_t> last_record_;  // By bin, one more than the last record that touched it.
  size_t key_ = 0;                     // The one being counted.

  // These hold one record. The pairs begin with a key.
  std::vector<size_t> units_;  // By key, those with values.
  std::vector<bool> starts_run_;
  std::vector<std::pair<size_t, size_t>> touched_;
  std::vector<std::pair<size_t, FrequentValues::Candidate>> values_;
};

void Comparison::Add(const RecordBatch& records, double weight, Meter& meter, Tally& tally,
                     absl::Span<const uint64_t> batches) const {
  RecordWalker walker(plan_.get(), meter);
  Counter counter(*this, weight, tally);
  tally.knows_batches |= !batches.empty();
  for (size_t i = 0; i < records.size() && !meter.allowance().gate_refused(); ++i) {
    bool visited = false;
    size_t most_items = 0;
    const std::optional<size_t> items =
        walker.Walk(records[i].bytes, plan_->kind(), [&](const Observation& observation) {
          if (observation.is_absent()) return;
          visited = true;
          most_items += observation.section == v1::SECTION_ITEM_FEATURES ? 1 : 0;
          counter.Count(observation);
        });
    // However far the walk got, no key is in more items than there are.
    if (items || visited)
      counter.EndRecord(items.value_or(most_items),
                        i == 0 || (!batches.empty() && batches[i] != batches[i - 1]));
  }
}

}  // namespace exparse

#include "analysis/drift/fault_finder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/drift/verdict.h"

namespace exparse {
namespace {

constexpr double kLeastGrowth = 5;
// A bin has taken over if what lies outside it has shrunk by this factor.
constexpr double kLeastShrinking = 20;
// The evidence must rule out a change by this factor, and not merely no change.
constexpr double kHealthyGrowth = 2.5;
// A value that a small baseline missed may have been at its ebb then, so the baseline counts as
// smaller by this factor.
constexpr double kBaselineDiscount = 1.5;

// The largest share that the baseline can have had in one of the bins that its edges make.
double MostInBin(const std::vector<Edge>& edges, size_t bin) {
  const size_t below = bin / 2;
  const size_t above = (bin + 1) / 2;
  return std::max(0.0, (above == edges.size() ? 1 : edges[above].most_below) -
                           (below == 0 ? 0 : edges[below - 1].least_up_to));
}

}  // namespace

class FaultFinder::Search {
 public:
  Search(const FaultFinder& finder, const Comparison::Key& key, double least_change)
      : finder_(finder),
        tally_(finder.tally_),
        key_(key),
        baseline_(*key.baseline),
        change_(least_change),
        records_(tally_.weight * tally_.weight / tally_.squared_weight),
        values_(Slot(Comparison::kValues)) {}

  std::optional<std::string> Run() {
    const double units = tally_.UnitsOf(key_.info->section);
    const char* const unit_name = UnitName(key_.info->section);
    if (units == 0) return std::nullopt;
    const double with_values = Slot(Comparison::kWithValues);
    const double all = finder_.comparison_.baseline().records;
    Judge({key_.first_slot + Comparison::kWithoutValues, 1 - with_values / units,
           1 - baseline_.least_with_values, all},
          true, unit_name, "have no value for it");
    Judge({key_.first_slot + Comparison::kWithValues, with_values / units,
           baseline_.most_with_values, all},
          false, unit_name, "have it");
    if (!key_.comparable || with_values == 0 || baseline_.records < 1) return cause_;
    for (size_t bin = key_.first_count_bin; bin < key_.first_value_bin; ++bin) {
      Judge({bin, tally_.bins[bin] / with_values,
             MostInBin(baseline_.counts, bin - key_.first_count_bin), baseline_.records},
            true, unit_name, "have an unusual length");
    }
    if (values_ == 0) return cause_;
    if (!key_.numbers.empty()) JudgeNumbers();
    for (size_t group = 0; group < key_.groups.size(); ++group) {
      JudgeValues(key_.first_value_bin + group, key_.groups[group].share,
                  key_.groups[group].size == 1, "are " + NameOfGroup(key_, group, finder_.reveal_));
    }
    JudgeValues(key_.first_slot + Comparison::kPlaceholders, baseline_.most_placeholders, false,
                "are placeholders");
    if (key_.frequent) {
      for (const FrequentValues::Candidate& value : tally_.frequent[*key_.frequent].candidates())
        JudgeFrequent(value);
    }
    return cause_;
  }

 private:
  struct Share {
    size_t bin;
    double now;
    double then;  // At most.
    double baseline_records;
    bool of_values = false;  // Otherwise it is a share of records or items.
  };

  double Slot(Comparison::Slot slot) const { return tally_.bins[key_.first_slot + slot]; }

  // A run says no more than one record does.
  bool IsBeyondChance(const Share& share, double runs, double healthy_share,
                      double discount = 1) const {
    double evidence = std::min(runs / share.now, records_);
    // A few long lists can hold most of the values.
    if (share.of_values)
      evidence = std::min(evidence, values_ * values_ / Slot(Comparison::kSquaredValues) *
                                        records_ / tally_.weight);
    // Files do not show where a request ends, so a key that never changes has as many runs as
    // others.
    if (!tally_.knows_batches && Slot(Comparison::kFarValueChanges) == 0 && share.now > 1 - 1e-9)
      evidence = finder_.groups_.value_or(records_);
    // Traffic that comes in runs was most likely logged so too, and then the baseline saw few
    // users.
    constexpr double kFewestUsers = 50;
    double known = share.baseline_records;
    if (finder_.groups_)
      known = std::max(known * evidence / records_, std::min(known, kFewestUsers));
    return evidence > 0 && share.now > healthy_share &&
           DifferBeyondChance(share.now, evidence, healthy_share, known / discount);
  }

  void Judge(const Share& share, bool may_take_over, const char* things, const std::string& what) {
    if (share.now - share.then <= change_) return;
    const double runs = tally_.runs[share.bin];
    const bool has_grown =
        share.now >= kLeastGrowth * share.then &&
        IsBeyondChance(share, runs, kHealthyGrowth * share.then, kBaselineDiscount);
    const bool has_taken_over = may_take_over &&
                                kLeastShrinking * (1 - share.now) <= 1 - share.then &&
                                IsBeyondChance(share, runs, 1 - (1 - share.then) / kHealthyGrowth);
    if (has_grown || has_taken_over) Keep(share, things, what);
  }

  void Keep(const Share& share, const char* things, const std::string& what) {
    change_ = share.now - share.then;
    cause_ = absl::StrCat(WholePercent(share.now), " of ", things, " ", what, ", was ",
                          share.then > 0 ? "at most " : "", WholePercent(share.then));
  }

  void JudgeValues(size_t bin, double then, bool may_take_over, const std::string& what) {
    Judge({bin, tally_.bins[bin] / values_, then, baseline_.records, /*of_values=*/true},
          may_take_over, "values", what);
  }

  void JudgeNumbers() {
    const std::vector<Edge>& edges = key_.numbers;
    JudgeValues(key_.first_slot + Comparison::kNan, baseline_.nan_share, true, "are NaN");
    for (size_t bin = 0; bin <= 2 * edges.size(); ++bin) {
      const char* what = bin % 2 == 1 ? "are the same" : "are in one narrow band";
      if (bin == 0) what = "are below the baseline's range";
      if (bin == 2 * edges.size()) what = "are above the baseline's range";
      JudgeValues(key_.first_value_bin + bin, MostInBin(edges, bin), true, what);
    }
    // Zero is the commonest sentinel, and its share is known exactly.
    const auto zero = std::ranges::find(edges, 0.0, &Edge::value);
    JudgeValues(key_.first_slot + Comparison::kZeros,
                std::max(baseline_.zero_share,
                         zero == edges.end() ? 0 : zero->least_up_to - zero->most_below),
                true, "are the same");
  }

  void JudgeFrequent(const FrequentValues::Candidate& value) {
    // One user's requests can follow each other, and a popular item can be new.
    constexpr uint32_t kLeastRuns = 8;
    constexpr double kLeastShareOfIds = 0.25;
    if (value.runs < kLeastRuns) return;
    const size_t bin = value.bin - key_.first_value_bin;
    double then = baseline_.most_unlisted;
    if (key_.groups.empty()) {
      then = MostInBin(key_.numbers, bin);
    } else if (const double listed = CommonestIn(bin); listed > 0) {
      then = std::max(listed, bin + 1 == key_.groups.size() ? then : 0);
    }
    const Share share{value.bin, value.weight / values_, then, baseline_.records,
                      /*of_values=*/true};
    const bool is_common = key_.is_like_id
                               ? share.now >= std::max(kLeastShareOfIds, kHealthyGrowth * then)
                               : share.now >= kLeastGrowth * then;
    if (is_common && share.now - then > change_ && IsBeyondChance(share, value.runs, then))
      Keep(share, "values", "are one and the same");
  }

  // The share of the commonest string that the baseline lists in a group, or 0.
  double CommonestIn(size_t group) const {
    for (const auto& [string, count] : baseline_.strings) {
      if (key_.GroupOf(string) == group) return count / baseline_.values;
    }
    return 0;
  }

  const FaultFinder& finder_;
  const Tally& tally_;
  const Comparison::Key& key_;
  const KeyBaseline& baseline_;
  double change_;         // That of the largest fault so far.
  const double records_;  // The effective size of the sample.
  const double values_;
  std::optional<std::string> cause_;
};

FaultFinder::FaultFinder(const Comparison& comparison, const Tally& tally, bool reveal)
    : comparison_(comparison), tally_(tally), reveal_(reveal) {
  constexpr double kLeastRunLength = 4;
  for (const Comparison::Key& key : comparison.keys()) {
    const double near = tally.bins[key.first_slot + Comparison::kNearValueChanges];
    if (kLeastRunLength * near < tally.bins[key.first_slot + Comparison::kFarValueChanges])
      groups_ = std::max(groups_.value_or(0), 1 + near * tally.weight / tally.squared_weight);
  }
}

std::optional<std::string> FaultFinder::Find(const Comparison::Key& key,
                                             double least_change) const {
  return Search(*this, key, least_change).Run();
}

}  // namespace exparse

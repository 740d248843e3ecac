#include "analysis/drift/verdict.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "analysis/drift/fault_finder.h"
#include "core/base/text.h"

namespace exparse {
namespace {

using Bins = absl::Span<const double>;

// One way in which a key may have changed.
struct Finding {
  double score = 0;
  bool beyond_chance = false;
  std::string cause = {};
};

double Sum(Bins bins) { return std::accumulate(bins.begin(), bins.end(), 0.0); }

std::string NowAndThen(double now, const char* what, double then) {
  return absl::StrCat(WholePercent(now), " of ", what, ", was ", WholePercent(then));
}

class KeyJudge {
 public:
  KeyJudge(const Comparison& comparison, const Comparison::Key& key, const Tally& tally,
           bool reveal)
      : key_(key),
        baseline_(*key.baseline),
        bins_(tally.bins),
        reveal_(reveal),
        records_(tally.weight),
        effective_share_(tally.weight / tally.squared_weight),
        baseline_records_(comparison.baseline().records),
        units_(tally.UnitsOf(key.info->section)),
        unit_name_(UnitName(key.info->section)) {}

  std::vector<Finding> FindAll() const {
    if (units_ == 0) return {{baseline_.least_with_values, true, "no record has any items"}};
    std::vector<Finding> findings = {Presence()};
    if (!key_.comparable || Slot(Comparison::kWithValues) == 0 || baseline_.records < 1)
      return findings;
    findings.push_back(Counts());
    if (baseline_.mean_count > 0) findings.push_back(MeanCount());
    if (baseline_.values_per_step > 0) findings.push_back(StepWidth());
    if (Slot(Comparison::kValues) == 0) return findings;
    if (IsFloating(key_.info->dtype) && !baseline_.numbers.empty()) findings.push_back(Nans());
    if (!key_.numbers.empty() && Sum(values()) > 0) {
      findings.insert(findings.end(), {Numbers(), Outside(/*lower=*/true), Outside(/*lower=*/false),
                                       AboveTheFloor()});
    }
    if (!key_.groups.empty()) findings.push_back(Strings());
    return findings;
  }

 private:
  // Where two distributions are furthest apart.
  struct Gap {
    double size = 0;
    bool lower = false;  // The records' values are.
    double share = 0;    // Of those, beyond the edge on that side.
    double was = 0;      // At most.
  };

  double Slot(Comparison::Slot slot) const { return bins_[key_.first_slot + slot]; }
  Bins counts() const {
    return bins_.subspan(key_.first_count_bin, key_.first_value_bin - key_.first_count_bin);
  }
  Bins values() const {
    return bins_.subspan(key_.first_value_bin, key_.end_bin - key_.first_value_bin);
  }

  // Records that come in runs, such as one user's candidates, say no more than one from each run.
  // A value that never changes is no run, so a feature that is stuck counts in full.
  double independence() const {
    const double ratio = (effective_share_ * Slot(Comparison::kNearChanges) + 1) /
                         (effective_share_ * Slot(Comparison::kFarChanges) + 1);
    return effective_share_ * std::min(2 * ratio, 1.0);
  }
  // The values of one record are alike, so evidence is counted in records.
  double evidence() const {
    return independence() * std::min(Slot(Comparison::kWithValues), records_);
  }
  // A few long lists can hold most of the values. This is how many of the records then matter.
  double evenness() const {
    const double values = Slot(Comparison::kValues);
    if (values == 0) return 1;
    return std::min(
        values * values / Slot(Comparison::kSquaredValues) / Slot(Comparison::kWithValues), 1.0);
  }
  double spread(double part) const {
    return std::sqrt((1 / evidence() + 1 / baseline_.records) / part);
  }
  // By the Dvoretzky-Kiefer-Wolfowitz bound, chance passes this once in 100,000 times. `part` is
  // the share of the evidence that bears on the gap.
  double gap_noise(double part) const { return 2.5 * spread(part); }
  bool ValuesDiffer(double now, double then) const {
    return DifferBeyondChance(now, evidence() * evenness(), then, baseline_.records * evenness());
  }

  Finding Presence() const {
    const double now = Slot(Comparison::kWithValues) / units_;
    const double then = std::clamp(now, baseline_.least_with_values, baseline_.most_with_values);
    // A feature that few records have is judged more finely, and one that all but vanishes in full.
    const double score =
        now < then / 10 ? 1 - now / then : std::abs(now - then) / std::max({now, then, 0.5});
    const char* state = Slot(Comparison::kEmpty) > (then - now) * units_ / 2 && now < then
                            ? "empty or missing"
                            : "missing";
    if (Slot(Comparison::kUnreadable) > (then - now) * units_ / 2 && now < then)
      state = "of another type, or missing,";
    const std::string cause =
        then == 0 ? absl::StrCat("in ", WholePercent(now), " of ", unit_name_,
                                 ", and the baseline lacks it")
                  : absl::StrCat(state, " in ", NowAndThen(1 - now, unit_name_, 1 - then));
    return {score, DifferBeyondChance(now, independence() * records_, then, baseline_records_),
            cause};
  }

  static Gap GapOf(const std::vector<Edge>& edges, Bins bins) {
    const double total = Sum(bins);
    Gap widest;
    double up_to = 0;
    for (size_t i = 0; i < edges.size(); ++i) {
      const double below = up_to + bins[2 * i] / total;
      up_to = below + bins[2 * i + 1] / total;
      if (below - edges[i].most_below > widest.size)
        widest = {below - edges[i].most_below, true, below, edges[i].most_below};
      if (edges[i].least_up_to - up_to > widest.size)
        widest = {edges[i].least_up_to - up_to, false, 1 - up_to, 1 - edges[i].least_up_to};
    }
    return widest;
  }

  Finding Counts() const {
    const Gap gap = GapOf(baseline_.counts, counts());
    const char* things = key_.info->section == v1::SECTION_FEATURE_LISTS ? "steps" : "values";
    return {gap.size, gap.size > gap_noise(1),
            absl::StrCat(gap.lower ? "fewer " : "more ", things, " than usual in ",
                         NowAndThen(gap.share, unit_name_, gap.was))};
  }

  // A mean is easily moved, so its change counts for half.
  Finding MeanChange(double now, double then, const char* owners, const char* things) const {
    const double score = std::abs(now - then) / std::max(now, then) / 2;
    return {score, score > gap_noise(evenness()),
            absl::StrCat("its ", owners, " have ", std::round(100 * now / then), "% as many ",
                         things, " as they had")};
  }

  Finding MeanCount() const {
    return MeanChange(Slot(Comparison::kCounted) / Slot(Comparison::kWithValues),
                      baseline_.mean_count, unit_name_,
                      key_.info->section == v1::SECTION_FEATURE_LISTS ? "steps" : "values");
  }

  Finding StepWidth() const {
    return MeanChange(Slot(Comparison::kValues) / Slot(Comparison::kCounted),
                      baseline_.values_per_step, "steps", "values");
  }

  Finding Nans() const {
    const double now = Slot(Comparison::kNan) / Slot(Comparison::kValues);
    const double then = baseline_.nan_share;
    return {std::abs(now - then), ValuesDiffer(now, then),
            "NaN in " + NowAndThen(now, "values", then)};
  }

  Finding Numbers() const {
    const Gap gap = GapOf(key_.numbers, values());
    return {gap.size, gap.size > gap_noise(evenness()), DescribeNumbers(gap)};
  }

  // Little lies there by chance, so this needs fewer records than a gap does.
  Finding Outside(bool lower) const {
    const double now = (lower ? values().front() : values().back()) / Sum(values());
    const double then =
        lower ? key_.numbers.front().most_below : 1 - key_.numbers.back().least_up_to;
    if (now <= then) return {};
    return {now - then, ValuesDiffer(now, then), DescribeOutside(now, lower)};
  }

  static std::string DescribeOutside(double share, bool lower) {
    return absl::StrCat(WholePercent(share), " of values are ", lower ? "below" : "above",
                        " the baseline's range");
  }

  // Where most values are the lowest one, as zeros often are, the others would be too few to
  // matter. So they are judged by themselves too, and a gap among them counts for half.
  Finding AboveTheFloor() const {
    const std::vector<Edge>& edges = key_.numbers;
    if (edges.size() < 2 || edges[0].least_up_to < 0.5 || edges[1].most_below >= 1) return {};
    const double least = 1 - edges[1].most_below;
    const double most = std::max(1 - edges[0].least_up_to, least);
    const Bins bins = values().subspan(2);
    const double now = Sum(bins) / Sum(values());
    if (now < least / 10)
      return {1 - now / least, ValuesDiffer(now, least),
              absl::StrCat(WholePercent(1 - now), " of values are the same")};
    std::vector<Edge> above;
    for (const Edge& edge : absl::MakeSpan(edges).subspan(1))
      above.push_back(
          {edge.value, 1 - (1 - edge.most_below) / most, 1 - (1 - edge.least_up_to) / least});
    const Gap gap = GapOf(above, bins);
    return {gap.size / 2, gap.size > gap_noise(evenness() * std::min(now, least)),
            absl::StrCat("apart from the commonest value, ", WholePercent(gap.size),
                         " of values are ", gap.lower ? "lower" : "higher", " than they were")};
  }

  std::string DescribeNumbers(const Gap& gap) const {
    const Bins bins = values();
    const double total = Sum(bins);
    const double outside = (gap.lower ? bins.front() : bins.back()) / total;
    if (outside >= gap.size * 0.7) return DescribeOutside(outside, gap.lower);
    const auto fullest = static_cast<size_t>(std::ranges::max_element(bins) - bins.begin());
    if (const double share = bins[fullest] / total;
        share > 0.9 && fullest > 0 && fullest + 1 < bins.size())
      return absl::StrCat(WholePercent(share), " of values are ",
                          fullest % 2 == 1 ? "the same" : "in one narrow band");
    return absl::StrCat(WholePercent(gap.share), " of values are in the ",
                        gap.lower ? "lowest " : "highest ", WholePercent(gap.was),
                        " of the baseline");
  }

  // The score is the share of values that would have to change group.
  Finding Strings() const {
    const Bins bins = values();
    const double total = Sum(bins);
    const auto change = [&](size_t group) {
      return bins[group] / total - key_.groups[group].share;
    };
    double score = 0;
    double usual = 0;  // What chance gives on average.
    size_t rose = 0;
    size_t fell = 0;
    for (size_t group = 0; group < bins.size(); ++group) {
      score += std::abs(change(group)) / 2;
      usual += 0.4 * std::sqrt(key_.groups[group].share * (1 - key_.groups[group].share)) *
               spread(evenness());
      if (change(group) > change(rose)) rose = group;
      if (change(group) < change(fell)) fell = group;
    }
    const bool are_strangers = rose + 2 >= bins.size();
    const size_t named = change(rose) >= (are_strangers ? score / 2 : -change(fell)) ? rose : fell;
    const double then = key_.groups[named].share;
    const double noise = usual + 2 * spread(evenness()) + key_.selection_bias;
    return {std::min(score, 1.0), score > noise,
            absl::StrCat(WholePercent(then + change(named)), " of values are ",
                         NameOfGroup(key_, named, reveal_), ", was ", WholePercent(then))};
  }

  const Comparison::Key& key_;
  const KeyBaseline& baseline_;
  const Bins bins_;
  const bool reveal_;
  const double records_;
  // The effective sample size over the records' weight. It is 1 if every record was counted.
  const double effective_share_;
  const double baseline_records_;
  const double units_;
  const char* const unit_name_;
};

Verdict JudgeFeature(const Comparison& comparison, const FeatureInfo& feature, const Tally& tally,
                     const FaultFinder& faults, bool reveal) {
  constexpr double kLeastFault = 0.03;
  const v1::Drift& settings = feature.spec->drift();
  const double threshold = settings.has_threshold() ? settings.threshold() : kDefaultDriftThreshold;
  Verdict verdict;
  verdict.judged = !settings.exclude() && tally.records >= kLeastJudgedRecords;
  for (size_t i = 0; verdict.judged && i < feature.keys.size(); ++i) {
    const Comparison::Key& key = comparison.keys()[feature.keys[i]];
    verdict.only_presence |= !key.is_known;
    if (!key.is_known) continue;
    verdict.only_presence |=
        key.baseline->most_with_values > 0 && key.numbers.empty() && key.groups.empty();
    const std::string which = i == 0 ? "" : "its key " + Quote(key.info->key) + ": ";
    // A threshold that the config has raised says that the feature is meant to move that far.
    if (const auto fault =
            faults.Find(key, threshold > kDefaultDriftThreshold ? threshold : kLeastFault);
        fault && !std::exchange(verdict.broken, true))
      verdict.fault = which + *fault;
    for (Finding& finding : KeyJudge(comparison, key, tally, reveal).FindAll()) {
      const bool drifted = finding.beyond_chance && finding.score > threshold;
      if (std::pair(drifted, finding.score) <= std::pair(verdict.drifted, verdict.score)) continue;
      verdict.drifted = drifted;
      verdict.score = finding.score;
      if (drifted) verdict.cause = which + finding.cause;
    }
  }
  if (verdict.broken && !std::exchange(verdict.drifted, true)) verdict.cause = verdict.fault;
  return verdict;
}

}  // namespace

// By the likelihood ratio, which unlike the normal curve holds for shares near none or all.
bool DifferBeyondChance(double share, double records, double other_share, double other_records) {
  constexpr double kDeviations = 4.5;
  const double pooled = (share * records + other_share * other_records) / (records + other_records);
  const auto term = [](double seen, double expected) {
    return seen > 0 && expected > 0 ? seen * std::log(seen / expected) : 0;
  };
  const auto surprise = [&](double seen) {
    return term(seen, pooled) + term(1 - seen, 1 - pooled);
  };
  return 2 * (records * surprise(share) + other_records * surprise(other_share)) >
         kDeviations * kDeviations;
}

std::string WholePercent(double share) {
  constexpr double kRoundingError = 1e-9;
  if (share <= kRoundingError || share >= 1 - kRoundingError) return share < 0.5 ? "0%" : "100%";
  if (share < 0.005 || share >= 0.995) return share < 0.5 ? "under 1%" : "over 99%";
  return absl::StrCat(std::lround(100 * share), "%");
}

std::string NameOfGroup(const Comparison::Key& key, size_t group, bool reveal) {
  if (group + 1 == key.groups.size())
    return key.groups.size() == 2 ? "not empty" : "strings that were rare or unknown";
  if (group + 2 == key.groups.size()) return "empty strings";
  const Comparison::StringGroup& strings = key.groups[group];
  if (strings.size > 1)
    return absl::StrCat("the baseline's strings ", strings.first_rank + 1, " to ",
                        strings.first_rank + strings.size, " by rank");
  return reveal ? Quote(key.baseline->strings[strings.first_rank].first)
                : absl::StrCat("the baseline's string ", strings.first_rank + 1, " by rank");
}

Report Judge(const Comparison& comparison, const Tally& tally, bool reveal) {
  // A key that fewer records have could be one person's data.
  constexpr double kLeastShare = 0.01;
  constexpr uint64_t kLeastCount = 5;
  Report report{tally.records, {}, {}};
  const FaultFinder faults(comparison, tally, reveal);
  for (const FeatureInfo& feature : comparison.plan().features())
    report.features.push_back(JudgeFeature(comparison, feature, tally, faults, reveal));
  if (tally.records < kLeastJudgedRecords) return report;
  for (const auto& [section, keys] : tally.new_keys) {
    for (const auto* entry : keys.Ranked()) {
      const double share = entry->second.count / tally.weight;
      if (share >= kLeastShare && entry->second.sampled >= kLeastCount)
        report.new_keys.push_back({section, entry->first, share});
    }
  }
  std::ranges::stable_sort(report.new_keys, std::greater(), &NewKey::share);
  return report;
}

}  // namespace exparse

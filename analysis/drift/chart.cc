#include "analysis/drift/chart.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "analysis/drift/verdict.h"
#include "core/base/text.h"

namespace exparse {
namespace {

constexpr size_t kInnerBars = 10;

// A bar for about each tenth of the baseline, between two for what lies outside its range.
std::vector<Bar> NumberBars(const std::vector<Edge>& edges, const std::vector<double>& live,
                            bool reveal) {
  std::vector<Bar> bars = {{"below", "below the baseline's range", 0, live.front()}};
  double drawn = 0;
  double pending = 0;
  for (size_t i = 0; i < edges.size(); ++i) {
    pending += (i == 0 ? 0 : live[2 * i]) + live[2 * i + 1];
    const bool is_last = i + 1 == edges.size();
    // The share of a value that ties ends somewhere before the next edge.
    const bool ties = !is_last && edges[i].least_up_to > edges[i].most_below;
    const double up_to =
        ties ? (edges[i].least_up_to + edges[i + 1].most_below) / 2 : edges[i].least_up_to;
    if (!is_last && up_to - drawn < 0.99 / kInnerBars) continue;
    const std::string value = absl::StrFormat("%.4g", edges[i].value);
    const std::string rank = absl::StrFormat("p%.0f", 100 * up_to);
    bars.push_back({reveal ? value : rank, "up to " + (reveal ? value : "the baseline's " + rank),
                    up_to - drawn, pending});
    drawn = up_to;
    pending = 0;
  }
  bars.push_back({"above", "above the baseline's range", 0, live.back()});
  return bars;
}

// The commonest few, then all the others that the baseline lists, the empty string, and the rest.
std::vector<Bar> StringBars(const Comparison::Key& key, const std::vector<double>& live,
                            bool reveal) {
  constexpr size_t kLabelBytes = 6;
  std::vector<Bar> bars;
  const size_t listed = key.groups.size() - 2;
  for (size_t group = 0; group < key.groups.size(); ++group) {
    const size_t rank = key.groups[group].first_rank;
    if (group >= listed) {
      bars.push_back({group == listed ? "empty" : "other", NameOfGroup(key, group, reveal), 0, 0});
    } else if (group < kInnerBars - 1) {
      bars.push_back({reveal ? Abridge(key.baseline->strings[rank].first, kLabelBytes)
                             : absl::StrCat("#", rank + 1),
                      NameOfGroup(key, group, reveal), 0, 0});
    } else if (group == kInnerBars - 1) {
      bars.push_back(
          {absl::StrCat("#", rank + 1, "+"), "the baseline's less common strings", 0, 0});
    }
    bars.back().baseline_share += key.groups[group].share;
    bars.back().live_share += live[group];
  }
  return bars;
}

}  // namespace

std::vector<Bar> ChartOf(const Comparison::Key& key, const Tally& tally, bool reveal) {
  const auto values = tally.bins[key.first_slot + Comparison::kValues];
  std::vector<double> live;
  // A few records' bins would say too much of each.
  for (size_t bin = key.first_value_bin; bin < key.end_bin; ++bin)
    live.push_back(tally.records < kLeastJudgedRecords ? 0
                                                       : tally.bins[bin] / std::max(values, 1.0));
  std::vector<Bar> bars;
  if (!key.groups.empty()) {
    bars = StringBars(key, live, reveal);
  } else if (!key.numbers.empty()) {
    bars = NumberBars(key.numbers, live, reveal);
  } else {
    bars.push_back({"some", "some values", 1, 1});
  }
  const auto units = tally.UnitsOf(key.info->section);
  const bool is_known = tally.records >= kLeastJudgedRecords && units > 0;
  const double now = is_known ? tally.bins[key.first_slot + Comparison::kWithValues] / units : 0;
  const double then =
      std::clamp(now, key.baseline->least_with_values, key.baseline->most_with_values);
  for (Bar& bar : bars) {
    bar.baseline_share *= then;
    bar.live_share *= now;
  }
  bars.insert(bars.begin(), {"none", "no values", 1 - then, is_known ? 1 - now : 0});
  return bars;
}

}  // namespace exparse

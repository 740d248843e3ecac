#include "analysis/report/stats_report.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/display_name.h"
#include "analysis/drift/baseline.h"
#include "core/base/text.h"

namespace exparse {
namespace {

std::vector<std::string> NumberCells(const tfx::v1::FeatureNameStatistics& key) {
  const tfx::v1::NumericStatistics& numbers = key.num_stats();
  std::vector<std::string> cells(5);
  if (numbers.histograms_size() < 2 || numbers.histograms(1).buckets().empty()) return cells;
  const auto& tenths = numbers.histograms(1).buckets();
  const std::array shown = {numbers.min(), tenths[0].high_value(), numbers.median(),
                            tenths[8].high_value(), numbers.max()};
  for (size_t i = 0; i < cells.size(); ++i)
    cells[i] = key.type() == tfx::v1::FeatureNameStatistics::INT
                   ? absl::StrFormat("%.0f", shown[i])
                   : absl::StrFormat("%.6g", shown[i]);
  return cells;
}

std::string TopStrings(const tfx::v1::StringStatistics& strings) {
  constexpr int kShown = 3;
  constexpr size_t kShownBytes = 20;
  const uint64_t values = TotalValues(strings.common_stats());
  std::string text;
  for (int i = 0; i < std::min(strings.top_values_size(), kShown); ++i) {
    const auto& top = strings.top_values(i);
    absl::StrAppend(&text, Quote(Abridge(top.value(), kShownBytes)), " ",
                    Percent(static_cast<uint64_t>(top.frequency()), values), ", ");
  }
  return strings.unique() == 0 ? "" : absl::StrCat(text, strings.unique(), " distinct");
}

}  // namespace

ReportPage PageOf(const Plan& plan, const tfx::v1::DatasetFeatureStatistics& dataset) {
  constexpr size_t kNamedKeys = 20;
  std::set<std::pair<v1::Section, std::string>> requested;
  for (const KeyInfo& key : plan.keys()) requested.emplace(key.section, key.key);
  Table table = {{"KEY", "PRESENT", "COUNT", "MIN", "10%", "50%", "90%", "MAX", "TOP STRINGS"}};
  std::vector<std::string> others;
  for (const tfx::v1::FeatureNameStatistics& key : dataset.features()) {
    const auto place = PlaceOf(key);
    if (!place) continue;
    const std::string name = DisplayName(place->second, place->first);
    if (!requested.contains(*place)) {
      others.push_back(name);
      continue;
    }
    const tfx::v1::CommonStatistics& common = CommonOf(key);
    const auto with_values =
        static_cast<uint64_t>(CustomOf(key, baseline_names::kWithValues).num());
    std::vector<std::string>& row = table.emplace_back(NumberCells(key));
    const std::string count =
        common.min_num_values() == common.max_num_values()
            ? absl::StrCat(common.max_num_values())
            : absl::StrCat(common.min_num_values(), "-", common.max_num_values());
    row.insert(
        row.begin(),
        {name, Percent(with_values, common.num_non_missing() + common.num_missing()), count});
    row.push_back(TopStrings(key.string_stats()));
  }
  ReportPage page;
  page.AddLines({absl::StrCat(dataset.num_examples(), " records")});
  page.AddTable(std::move(table));
  if (others.empty()) return page;
  const size_t unnamed = others.size() - std::min(others.size(), kNamedKeys);
  others.resize(others.size() - unnamed);
  page.AddLines({absl::StrCat("keys that the config does not read: ", absl::StrJoin(others, ", "),
                              unnamed > 0 ? absl::StrCat(" and ", unnamed, " more") : "")});
  return page;
}

}  // namespace exparse

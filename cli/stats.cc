#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/drift/verdict.h"
#include "analysis/stats.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "core/base/text.h"
#include "core/config/config_file.h"
#include "core/error.h"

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

std::string FormatStatistics(const Plan& plan, const tfx::v1::DatasetFeatureStatistics& dataset) {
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
  std::string text = absl::StrCat(dataset.num_examples(), " records\n\n", FormatTable(table));
  if (others.empty()) return text;
  const size_t unnamed = others.size() - std::min(others.size(), kNamedKeys);
  others.resize(others.size() - unnamed);
  return absl::StrCat(text, "\nkeys that the config does not read: ", absl::StrJoin(others, ", "),
                      unnamed > 0 ? absl::StrCat(" and ", unnamed, " more\n") : "\n");
}

}  // namespace

absl::Status RunStats(const StatsOptions& options) {
  const auto plan = CompileConfigFile(options.config);
  if (!plan.ok()) return plan.status();
  if (options.output) EXPARSE_RETURN_IF_ERROR(CheckBaselinePath(*options.output));
  absl::StatusOr<Inputs> inputs = InputsOf(options.files);
  if (!inputs.ok()) return inputs.status();
  const absl::StatusOr<StatsReport> report =
      DescribeFiles(*plan, Inputs(*std::move(inputs)), options.skip_bad_records);
  if (!report.ok()) return report.status();

  // The baseline comes first, since printing to a closed pipe ends the process.
  absl::Status saved =
      options.output ? SaveBaseline(*plan, *report, *options.output) : absl::OkStatus();
  const tfx::v1::DatasetFeatureStatistics& dataset = report->statistics.datasets(0);
  if (report->skipped > 0) std::cerr << "skipped " << report->skipped << " bad records\n";
  std::cout << FormatStatistics(**plan, dataset);
  if (options.output && saved.ok() && dataset.num_examples() < kLeastJudgedRecords)
    std::cerr << "note: a baseline of so few records shows only the grossest faults\n";
  return saved;
}

}  // namespace exparse

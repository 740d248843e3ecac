#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/input_check.h"
#include "cli/table.h"
#include "core/config/config_file.h"
#include "core/drift/baseline.h"
#include "core/drift/summarizer.h"
#include "core/drift/verdict.h"
#include "core/error.h"
#include "core/parser.h"
#include "core/text.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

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
  const tfx::v1::CommonStatistics& common = strings.common_stats();
  const uint64_t values = common.presence_and_valency_stats_size() == 2
                              ? common.presence_and_valency_stats(1).tot_num_values()
                              : common.tot_num_values();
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
  for (const Program::Column& column : plan.program().columns())
    requested.emplace(plan.features()[column.feature].section, column.key);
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

// A slip such as `--output train-*.gz` must not cost a file of records.
absl::Status CheckOutput(const std::string& path) {
  std::error_code error;
  const fs::path folder = fs::absolute(path, error).parent_path();
  if (fs::is_directory(path, error) || !fs::is_directory(folder, error))
    return absl::InvalidArgumentError(PrintableName(path) +
                                      ": it is a folder, or its own folder does not exist");
  Allowance unlimited;
  Meter meter(unlimited);
  if (!fs::is_regular_file(path, error) || fs::is_empty(path, error) ||
      path.ends_with(kBaselineEnding) || ReadBaseline(path, meter).ok())
    return absl::OkStatus();
  return absl::InvalidArgumentError(PrintableName(path) +
                                    ": it exists and is not a baseline, so it is not overwritten");
}

// A server that watches the file never sees half of it, and a failure leaves the old one whole.
absl::Status WriteBaseline(const std::string& path, const std::string& bytes) {
  std::error_code error;
  const bool in_place = fs::is_other(path, error);  // A pipe or a device.
  const fs::path target = in_place ? fs::path(path) : fs::weakly_canonical(path, error);
  const fs::path draft =
      in_place ? target : target.parent_path() / absl::StrCat(".exparse-", getpid());
  std::ofstream file(draft, std::ios::binary);
  file << bytes;
  file.close();
  error = file ? std::error_code() : std::error_code(errno, std::generic_category());
  if (!error && !in_place) fs::rename(draft, target, error);
  if (!error) return absl::OkStatus();
  if (std::error_code ignored; !in_place) fs::remove(draft, ignored);
  return absl::DataLossError(absl::StrCat(PrintableName(path), ": ", error.message()));
}

}  // namespace

absl::Status RunStats(const StatsOptions& options) {
  const auto compiled = CompileConfigFile(options.config);
  if (!compiled.ok()) return compiled.status();
  const Plan& plan = **compiled;
  if (options.output) EXPARSE_RETURN_IF_ERROR(CheckOutput(*options.output));

  Summarizer summarizer(plan);
  Parser parser;
  Result result;
  uint64_t skipped = 0;
  EXPARSE_RETURN_IF_ERROR(ForEachCheckedRecord(
      options.files, {.kind = plan.kind()}, [&](std::string_view record, const RecordPlace& place) {
        const auto parse = [&] {
          return parser.Parse(plan, RecordBatch(std::array{record}), {.statistics = false}, result);
        };
        if (options.skip_bad_records && !parse().ok()) {
          ++skipped;
        } else if (!summarizer.Add(record)) {
          const absl::Status status = parse();
          return absl::InvalidArgumentError(status.ok()
                                                ? place.ToString() + ": the record is damaged"
                                                : place.Describe(ErrorOf(status)));
        }
        return absl::OkStatus();
      }));

  const tfx::v1::DatasetFeatureStatisticsList list = summarizer.Finish();
  const tfx::v1::DatasetFeatureStatistics& dataset = list.datasets(0);
  if (skipped > 0) std::cerr << "skipped " << skipped << " bad records\n";
  if (dataset.num_examples() == 0)
    return absl::InvalidArgumentError("there are no records to describe");
  std::cout << FormatStatistics(plan, dataset);
  if (!options.output) return absl::OkStatus();
  const std::string bytes = list.SerializeAsString();
  Allowance unlimited;
  Meter meter(unlimited);
  const auto baseline = ParseBaseline(bytes, meter);
  if (!baseline.ok() || !Comparison::Make(*compiled, *baseline).ok())
    return absl::InvalidArgumentError(
        "no record has any of the config's features, so no baseline is written");
  if (dataset.num_examples() < kLeastJudgedRecords)
    std::cerr << "note: a baseline of so few records shows only the grossest faults\n";
  return WriteBaseline(*options.output, bytes);
}

}  // namespace exparse

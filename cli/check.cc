#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/check_report.h"
#include "cli/commands.h"
#include "cli/input_check.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"

namespace exparse {
namespace {

constexpr size_t kMaxNewKeys = 20'000;

// Each record is parsed alone, so that every bad one is found, with its place.
class Checker {
 public:
  // `comparison` may be null.
  Checker(const Plan& plan, const Comparison* comparison, uint64_t max_errors)
      : plan_(plan),
        comparison_(comparison),
        max_errors_(max_errors),
        walker_(plan, meter_),
        tally_(comparison != nullptr ? comparison->NewTally(kMaxNewKeys) : Tally()) {
    report_.features.resize(plan.features().size());
  }

  void Add(std::string_view record, const RecordPlace& place) {
    ++report_.records;
    if (comparison_ != nullptr) comparison_->Add(record, walker_, tally_);
    batch_.Clear();
    batch_.Add(record);
    const absl::Status status = parser_.Parse(plan_, batch_, {}, result_);
    if (status.ok()) return AddStatistics(result_.statistics);
    if (++report_.refused <= max_errors_) report_.errors.push_back(place.Describe(ErrorOf(status)));
    for (size_t i = 0; i < result_.refusals.by_feature.size(); ++i)
      AddEach(result_.refusals.by_feature[i], report_.features[i].refused);
  }

  CheckReport Finish(bool read_to_end) {
    report_.read_to_end = read_to_end;
    if (comparison_ != nullptr) report_.drift = Judge(*comparison_, tally_, /*reveal=*/true);
    return report_;
  }

 private:
  void AddStatistics(const Statistics& statistics) {
    for (size_t i = 0; i < report_.features.size(); ++i) {
      const FeatureInfo& info = plan_.features()[i];
      const FeatureCounts& counts = statistics.features[i];
      CheckReport::Feature& feature = report_.features[i];
      feature.units += info.section == v1::SECTION_ITEM_FEATURES ? statistics.items : 1;
      if (info.spec->fixed().has_default_())
        feature.defaults += counts.missing + (info.spec->empty_as_missing() ? counts.empty : 0);
      feature.values += counts.values;
      if (!statistics.moments.empty()) feature.out_of_range += statistics.moments[i].out_of_range;
    }
  }

  const Plan& plan_;
  const Comparison* const comparison_;
  const uint64_t max_errors_;
  Parser parser_;
  Result result_;
  RecordBatch batch_;
  Allowance unlimited_;
  Meter meter_{unlimited_};
  RecordWalker walker_;
  Tally tally_;
  CheckReport report_;
};

absl::StatusOr<std::shared_ptr<const Comparison>> CompareWith(const std::string& path,
                                                              std::shared_ptr<const Plan> plan) {
  Allowance unlimited;
  Meter meter(unlimited);
  auto baseline = ReadBaseline(path, meter);
  if (!baseline.ok()) return baseline.status();
  auto comparison = Comparison::Make(std::move(plan), *std::move(baseline));
  if (comparison.ok()) return comparison;
  return absl::InvalidArgumentError(
      absl::StrCat(PrintableName(path), ": ", comparison.status().message()));
}

absl::Status OutcomeOf(const CheckReport& report) {
  std::vector<std::string> faults;
  if (report.refused > 0)
    faults.push_back(absl::StrCat(report.refused, " of ", report.records, " records would fail"));
  const auto drifted =
      report.drift ? std::ranges::count(report.drift->features, true, &Verdict::drifted) : 0;
  if (drifted > 0)
    faults.push_back(
        absl::StrCat(drifted, drifted == 1 ? " feature has" : " features have", " drifted"));
  return faults.empty() ? absl::OkStatus()
                        : absl::InvalidArgumentError(absl::StrJoin(faults, ", and "));
}

}  // namespace

absl::Status RunCheck(const CheckOptions& options) {
  const auto compiled = CompileConfigFile(options.config);
  if (!compiled.ok()) return compiled.status();
  const Plan& plan = **compiled;
  const auto comparison = options.baseline ? CompareWith(*options.baseline, *compiled)
                                           : std::shared_ptr<const Comparison>();
  if (!comparison.ok()) return comparison.status();
  // They would bury the verdict.
  if (!options.json && !options.baseline) std::cout << FormatOutputs(plan);
  if (options.files.patterns.empty()) {
    if (options.json) std::cout << FormatReportJson(plan, {});
    return absl::OkStatus();
  }

  Checker checker(plan, comparison->get(), options.max_errors);
  absl::Status reading = ForEachCheckedRecord(
      options.files, {.kind = plan.kind()}, [&](std::string_view record, const RecordPlace& place) {
        checker.Add(record, place);
        return absl::OkStatus();
      });
  const CheckReport report = checker.Finish(reading.ok());
  // A count would read as a pass, when the input itself is at fault.
  if (report.refused == 0 && absl::IsInvalidArgument(reading)) return reading;
  std::cout << (options.json ? FormatReportJson(plan, report)
                             : (options.baseline ? "" : "\n") + FormatReport(plan, report));
  return reading.ok() ? OutcomeOf(report) : reading;
}

}  // namespace exparse

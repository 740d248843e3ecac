#include <algorithm>
#include <iostream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/check.h"
#include "cli/check_report.h"
#include "cli/commands.h"
#include "core/config/config_file.h"

namespace exparse {
namespace {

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

  absl::StatusOr<Inputs> inputs = InputsOf(options.files);
  if (!inputs.ok()) return inputs.status();
  // Moved, so that the progress bar is gone before the report is printed.
  const CheckReport report =
      CheckFiles(*compiled, Inputs(*std::move(inputs)), *comparison, options.max_errors);
  const absl::Status& reading = report.reading;
  // A count would read as a pass, when the input itself is at fault.
  if (report.refused == 0 && absl::IsInvalidArgument(reading)) return reading;
  std::cout << (options.json ? FormatReportJson(plan, report)
                             : (options.baseline ? "" : "\n") + FormatReport(plan, report));
  return reading.ok() ? OutcomeOf(report) : reading;
}

}  // namespace exparse

#include <iostream>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/check.h"
#include "analysis/report/check_report.h"
#include "cli/commands.h"
#include "core/config/config_file.h"

namespace exparse {

absl::Status RunCheck(const CheckOptions& options) {
  const auto compiled = CompileConfigFile(options.config);
  if (!compiled.ok()) return compiled.status();
  const Plan& plan = **compiled;
  const auto comparison = options.baseline ? CompareWithFile(*compiled, *options.baseline)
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
  if (report.is_void()) return report.reading;
  std::cout << (options.json ? FormatReportJson(plan, report)
                             : (options.baseline ? "" : "\n") + PageOf(plan, report).ToText());
  return report.Outcome();
}

}  // namespace exparse

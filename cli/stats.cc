#include <iostream>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "analysis/drift/verdict.h"
#include "analysis/report/stats_report.h"
#include "analysis/stats.h"
#include "cli/commands.h"
#include "core/config/config_file.h"
#include "core/error.h"

namespace exparse {

absl::Status RunStats(const StatsOptions& options) {
  const auto plan = CompileConfigFile(options.config);
  if (!plan.ok()) return plan.status();
  if (options.output) EXPARSE_RETURN_IF_ERROR(CheckBaselinePath(*options.output));
  absl::StatusOr<Inputs> inputs = InputsOf(options.files);
  if (!inputs.ok()) return inputs.status();
  const absl::StatusOr<Summary> summary =
      SummarizeFiles(*plan, Inputs(*std::move(inputs)), options.skip_bad_records);
  if (!summary.ok()) return summary.status();

  // The baseline comes first, since printing to a closed pipe ends the process.
  const tfx::v1::DatasetFeatureStatisticsList statistics = summary->Describe();
  absl::Status saved =
      options.output ? SaveBaseline(*plan, statistics, *options.output) : absl::OkStatus();
  const tfx::v1::DatasetFeatureStatistics& dataset = statistics.datasets(0);
  if (summary->skipped() > 0) std::cerr << "skipped " << summary->skipped() << " bad records\n";
  std::cout << PageOf(**plan, dataset).ToText();
  if (options.output && saved.ok() && dataset.num_examples() < kLeastJudgedRecords)
    std::cerr << "note: a baseline of so few records shows only the grossest faults\n";
  return saved;
}

}  // namespace exparse

// The reader of baselines, and the comparison.

#include <google/protobuf/text_format.h>

#include <tuple>

#include "analysis/drift/chart.h"
#include "analysis/drift/verdict.h"
#include "analysis/statistics/summary.h"
#include "core/base/text.h"
#include "tests/fuzz/targets.h"
#include "tests/support/random_case.h"

namespace exparse::testing {
namespace {

// An input's first byte chooses the config and the records, and the rest is the baseline.
Case CaseOf(char first) {
  Choices choices(static_cast<uint8_t>(first));
  return RandomCase(choices);
}

Finding FuzzBaseline(std::string_view input) {
  if (input.empty()) return std::nullopt;
  Allowance allowance(size_t{16} << 20);
  Meter meter(allowance);
  const auto baseline = ParseBaseline(std::string(input.substr(1)), meter);
  if (!baseline.ok()) return std::nullopt;
  const Case tried = CaseOf(input[0]);
  const std::shared_ptr<const Plan> plan = Plan::Compile(tried.config).value();
  const auto made = Comparison::Make(plan, *baseline);
  if (!made.ok()) return std::nullopt;
  const Comparison& comparison = **made;
  Tally once = comparison.NewTally(/*max_new_keys=*/4);
  comparison.Add(RecordBatch(tried.records), 1, meter, once);
  Tally tally = comparison.NewTally(/*max_new_keys=*/4);
  for (uint64_t i = 0; i < kLeastJudgedRecords; ++i) tally += once;

  const auto is_share = [](double share) { return share > -1e-6 && share < 1 + 1e-6; };
  for (const Verdict& verdict : Judge(comparison, tally, /*reveal=*/true).features) {
    if (!is_share(verdict.score)) return "a score is not from 0 to 1";
    if (verdict.drifted == verdict.cause.empty() || !IsUtf8(verdict.cause))
      return "a cause is not as its verdict";
  }
  for (const Comparison::Key& key : comparison.keys()) {
    for (const Bar& bar : ChartOf(key, tally, /*reveal=*/true)) {
      if (!is_share(bar.live_share)) return "a bar is not from 0 to 1";
    }
  }
  return std::nullopt;
}

std::vector<std::string> BaselineSeeds() {
  std::vector<std::string> seeds;
  for (char first = 0; first < 100; ++first) {
    const Case tried = CaseOf(first);
    const std::shared_ptr<const Plan> plan = Plan::Compile(tried.config).value();
    Summary summary(plan);
    ThreadPool pool(1);
    for (size_t i = 0; i < 20 * tried.records.size(); ++i) {
      Summary one(plan);
      if (!one.Fill(RecordBatch(absl::MakeSpan(&tried.records[i % tried.records.size()], 1))))
        summary.Merge(one, pool);
    }
    const tfx::v1::DatasetFeatureStatisticsList list = summary.Describe();
    std::string bytes = list.SerializeAsString();
    if (first % 10 == 0) std::ignore = google::protobuf::TextFormat::PrintToString(list, &bytes);
    seeds.push_back(first + bytes);
  }
  return seeds;
}

}  // namespace

const FuzzTarget kFuzzBaseline = {"baseline", FuzzBaseline, BaselineSeeds};

}  // namespace exparse::testing

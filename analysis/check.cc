#include "analysis/check.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/batch_checker.h"
#include "core/error.h"

namespace exparse {
namespace {

constexpr size_t kMaxNewKeys = 20'000;

struct CheckedBatch : BatchPipeline::Output {
  CheckReport report;
  std::optional<Tally> tally;
};

void AddCounts(const Plan& plan, const Result& result, uint64_t good_records, CheckReport& report) {
  const Statistics& statistics = result.statistics;
  for (size_t i = 0; i < result.refusals.by_feature.size(); ++i)
    AddEach(result.refusals.by_feature[i], report.features[i].refused);
  for (size_t i = 0; i < statistics.features.size(); ++i) {
    const FeatureInfo& info = plan.features()[i];
    const FeatureCounts& counts = statistics.features[i];
    CheckReport::Feature& feature = report.features[i];
    feature.units += info.section == v1::SECTION_ITEM_FEATURES ? statistics.items : good_records;
    if (info.spec->fixed().has_default_())
      feature.defaults += counts.missing + (info.spec->empty_as_missing() ? counts.empty : 0);
    feature.values += counts.values;
    feature.unknown_words += counts.out_of_vocabulary;
    feature.out_of_range += counts.out_of_range;
  }
}

CheckReport CheckBatch(const Plan& plan, const BatchPipeline::Input& input, BatchChecker& checker,
                       uint64_t max_errors) {
  const RecordBatch& records = input.batch.records;
  CheckReport report;
  report.records = records.size();
  report.features.resize(plan.features().size());
  std::vector<size_t> to_describe;
  report.reading = checker.Check(records, [&](size_t first, const Result& result) {
    const uint64_t refused_before = report.refused;
    for (size_t i = 0; i < result.valid.size(); ++i) {
      if (result.valid[i] == 0 && ++report.refused <= max_errors) to_describe.push_back(first + i);
    }
    AddCounts(plan, result, result.valid.size() - (report.refused - refused_before), report);
  });
  for (const size_t index : to_describe)
    report.errors.push_back(
        input.place_of(index).Describe(ErrorOf(checker.CheckOne(records[index].bytes))));
  return report;
}

void MergeReport(const CheckReport& part, uint64_t max_errors, CheckReport& all) {
  all.records += part.records;
  all.refused += part.refused;
  for (const std::string& error : part.errors) {
    if (all.errors.size() < max_errors) all.errors.push_back(error);
  }
  for (size_t i = 0; i < all.features.size(); ++i) {
    const CheckReport::Feature& from = part.features[i];
    CheckReport::Feature& to = all.features[i];
    AddEach(from.refused, to.refused);
    to.units += from.units;
    to.defaults += from.defaults;
    to.values += from.values;
    to.out_of_range += from.out_of_range;
    to.unknown_words += from.unknown_words;
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Comparison>> CompareWithFile(std::shared_ptr<const Plan> plan,
                                                                  const std::string& path) {
  Allowance unlimited;
  Meter meter(unlimited);
  auto baseline = ReadBaseline(path, meter);
  if (!baseline.ok()) return baseline.status();
  auto comparison = Comparison::Make(std::move(plan), *std::move(baseline));
  if (comparison.ok()) return comparison;
  return absl::InvalidArgumentError(
      absl::StrCat(PrintableName(path), ": ", comparison.status().message()));
}

absl::Status CheckReport::Outcome() const {
  EXPARSE_RETURN_IF_ERROR(reading);
  std::vector<std::string> faults;
  if (refused > 0) faults.push_back(absl::StrCat(refused, " of ", records, " records would fail"));
  const auto drifted = drift ? std::ranges::count(drift->features, true, &Verdict::drifted) : 0;
  if (drifted > 0)
    faults.push_back(
        absl::StrCat(drifted, drifted == 1 ? " feature has" : " features have", " drifted"));
  return faults.empty() ? absl::OkStatus()
                        : absl::InvalidArgumentError(absl::StrJoin(faults, ", and "));
}

CheckReport CheckFiles(const std::shared_ptr<const Plan>& plan, const Inputs& inputs,
                       const std::shared_ptr<const Comparison>& comparison, uint64_t max_errors) {
  const auto make_checker = [=] {
    return [=, checker = std::make_shared<BatchChecker>(plan)](const BatchPipeline::Input& input) {
      auto batch = std::make_unique<CheckedBatch>();
      batch->report = CheckBatch(*plan, input, *checker, max_errors);
      if (comparison == nullptr) return batch;
      Allowance unlimited;
      Meter meter(unlimited);
      comparison->Add(input.batch.records, /*weight=*/1, meter,
                      batch->tally.emplace(comparison->NewTally(kMaxNewKeys)));
      return batch;
    };
  };
  CheckReport report;
  report.features.resize(plan->features().size());
  Tally tally = comparison != nullptr ? comparison->NewTally(kMaxNewKeys) : Tally();
  report.reading = RunPass(inputs, plan->kind(), make_checker, [&](BatchPipeline::Output& output) {
    const auto& batch = static_cast<CheckedBatch&>(output);
    MergeReport(batch.report, max_errors, report);
    if (batch.tally) tally += *batch.tally;
    return batch.report.reading;
  });
  if (comparison == nullptr) return report;
  const Report& drift = report.drift.emplace(Judge(*comparison, tally, /*reveal=*/true));
  for (size_t i = 0; i < drift.features.size(); ++i) {
    // A cross has no values of its own to draw. Its inputs are features too.
    const std::vector<size_t>& keys = plan->features()[i].keys;
    if (drift.features[i].drifted && !keys.empty())
      report.charts[i] = ChartOf(comparison->keys()[keys[0]], tally, /*reveal=*/true);
  }
  return report;
}

}  // namespace exparse

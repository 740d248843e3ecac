#include "analysis/stats.h"

#include <cstddef>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "analysis/batch_checker.h"
#include "analysis/drift/comparison.h"
#include "core/error.h"
#include "io/draft_file.h"

namespace exparse {
namespace {

struct SummarizedBatch : BatchPipeline::Output {
  explicit SummarizedBatch(std::shared_ptr<const Plan> plan) : summary(std::move(plan)) {}

  Summary summary;
  absl::Status status;
};

absl::Status Summarize(const BatchPipeline::Input& input, bool skip_bad_records,
                       BatchChecker& checker, SummarizedBatch& out) {
  const RecordBatch& all = input.batch.records;
  RecordBatch good;
  std::vector<size_t> indices;  // Of the good records among all.
  if (skip_bad_records) {
    EXPARSE_RETURN_IF_ERROR(checker.Check(all, [&](size_t first, const Result& result) {
      for (size_t i = 0; i < result.valid.size(); ++i) {
        if (result.valid[i] != 0) good.Add(all[indices.emplace_back(first + i)].bytes);
      }
    }));
    out.summary.AddSkipped(all.size() - good.size());
  }
  const std::optional<size_t> bad = out.summary.Fill(skip_bad_records ? good : all);
  if (!bad) return absl::OkStatus();
  const size_t index = skip_bad_records ? indices[*bad] : *bad;
  const absl::Status status = checker.CheckOne(all[index].bytes);
  const RecordPlace place = input.place_of(index);
  if (status.ok())
    return place.Attach(absl::InvalidArgumentError(place.ToString() + ": the record is damaged"));
  return place.Blame(ErrorOf(status));
}

}  // namespace

absl::StatusOr<Summary> SummarizeFiles(const std::shared_ptr<const Plan>& plan,
                                       const Inputs& inputs, bool skip_bad_records) {
  const auto make_summarizer = [=] {
    return [=, checker = std::make_shared<BatchChecker>(plan)](const BatchPipeline::Input& input) {
      auto batch = std::make_unique<SummarizedBatch>(plan);
      batch->status = Summarize(input, skip_bad_records, *checker, *batch);
      return batch;
    };
  };
  Summary summary(plan);
  ThreadPool pool(inputs.threads);
  EXPARSE_RETURN_IF_ERROR(
      RunPass(inputs, plan->kind(), make_summarizer, [&](BatchPipeline::Output& output) {
        const auto& batch = static_cast<SummarizedBatch&>(output);
        if (batch.status.ok()) summary.Merge(batch.summary, pool);
        return batch.status;
      }));
  if (summary.records() == 0 && !inputs.may_be_empty)
    return absl::InvalidArgumentError("there are no records to describe");
  return summary;
}

// A slip such as `--output train-*.gz` must not cost a file of records.
absl::Status CheckBaselinePath(const std::string& path) {
  namespace fs = std::filesystem;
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

absl::Status SaveBaseline(const std::shared_ptr<const Plan>& plan,
                          const tfx::v1::DatasetFeatureStatisticsList& statistics,
                          const std::string& path) {
  const std::string bytes = statistics.SerializeAsString();
  Allowance unlimited;
  Meter meter(unlimited);
  const auto baseline = ParseBaseline(bytes, meter);
  if (!baseline.ok() || !Comparison::Make(plan, *baseline).ok())
    return absl::InvalidArgumentError(
        "no record has any of the config's features, so no baseline is written");
  return ReplaceFile(path, bytes);
}

}  // namespace exparse

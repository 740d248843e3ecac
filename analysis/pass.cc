#include "analysis/pass.h"

#include <memory>
#include <numeric>
#include <utility>

#include "core/error.h"

namespace exparse {
namespace {

struct CountedOutput : BatchPipeline::Output {
  size_t records = 0;
  std::unique_ptr<BatchPipeline::Output> summary;
};

}  // namespace

absl::Status StatusOf(const ReadError& error) {
  return error.cause == ReadError::Cause::kOtherFormat ? absl::InvalidArgumentError(error.message)
                                                       : absl::DataLossError(error.message);
}

absl::Status NoRecordsError(size_t files) {
  return absl::InvalidArgumentError(files == 1 ? "the file holds no records"
                                               : "the files hold no records");
}

absl::Status RunPass(const Inputs& inputs, std::optional<RecordKind> kind,
                     const std::function<BatchPipeline::Processor()>& make_summarizer,
                     absl::FunctionRef<absl::Status(BatchPipeline::Output&)> merge) {
  // Large enough that merging is a small part of the work. Results depend on these two.
  constexpr size_t kBatchRecords = 4096;
  constexpr size_t kBatchBytes = size_t{2} << 20;
  if (inputs.limit == 0) return absl::OkStatus();
  Selection selection{.files = std::vector<size_t>(inputs.sources.size()), .end = inputs.limit};
  std::iota(selection.files.begin(), selection.files.end(), 0);
  const auto make_processor = [make_summarizer] {
    return [summarize = make_summarizer()](const BatchPipeline::Input& input) {
      auto output = std::make_unique<CountedOutput>();
      output->records = input.batch.records.size();
      output->memory_bytes = input.batch.records.bytes();
      output->summary = summarize(input);
      return output;
    };
  };
  BatchPipeline pipeline(inputs.sources, std::move(selection),
                         {.epoch = {.batch_size = kBatchRecords, .batch_bytes = kBatchBytes},
                          .check = {.enabled = true, .kind = kind},
                          .max_record_bytes = inputs.max_record_bytes,
                          .threads = inputs.threads},
                         make_processor);
  uint64_t records = 0;
  while (const std::unique_ptr<BatchPipeline::Output> taken = pipeline.Take()) {
    const auto& output = static_cast<CountedOutput&>(*taken);
    EXPARSE_RETURN_IF_ERROR(merge(*output.summary));
    records += output.records;
    if (inputs.progress) inputs.progress(records);
  }
  if (const std::optional<ReadError> error = pipeline.read_error()) return StatusOf(*error);
  EXPARSE_RETURN_IF_ERROR(pipeline.status());
  return records > 0 ? absl::OkStatus() : NoRecordsError(inputs.sources.size());
}

}  // namespace exparse

#include "analysis/pass.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "core/error.h"

namespace exparse {
namespace {

struct CountedOutput : BatchPipeline::Output {
  size_t records = 0;
  std::unique_ptr<BatchPipeline::Output> summary;
};

// Keeps evenly spaced files, and returns how much to read of each.
Head TakeSample(const Sample& sample, std::vector<size_t>& files) {
  // Opening a file costs more than reading this many records of it.
  constexpr uint64_t kLeastRecordsPerFile = 128;
  const size_t all = files.size();
  const size_t count = std::min<uint64_t>(all, (sample.records - 1) / kLeastRecordsPerFile + 1);
  for (size_t i = 1; i < count; ++i) files[i] = i * (all - 1) / (count - 1);
  files.resize(count);
  return {(sample.records - 1) / count + 1, (sample.bytes - 1) / count + 1};
}

}  // namespace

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
  Selection selection = Selection::All(inputs.sources.size(), inputs.limit);
  const Head head = inputs.sample ? TakeSample(*inputs.sample, selection.files) : Head();
  const bool has_all_files = selection.files.size() == inputs.sources.size();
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
                          .threads = inputs.threads,
                          .head = head},
                         make_processor);
  uint64_t records = 0;
  while (true) {
    constexpr std::chrono::milliseconds kAskEvery(50);
    if (inputs.stop && inputs.stop()) return absl::CancelledError("the pass was stopped");
    if (!pipeline.Wait(kAskEvery)) continue;
    const std::unique_ptr<BatchPipeline::Output> taken = pipeline.Take();
    if (taken == nullptr) break;
    const auto& output = static_cast<CountedOutput&>(*taken);
    EXPARSE_RETURN_IF_ERROR(merge(*output.summary));
    records += output.records;
    if (inputs.progress) inputs.progress(records);
  }
  EXPARSE_RETURN_IF_ERROR(pipeline.outcome());
  if (records == 0 && !has_all_files) {
    // The sampled files were all empty, so the first records of any file must do.
    Inputs first = inputs;
    first.limit = std::min(inputs.limit, first.sample.value_or(Sample()).records);
    first.sample.reset();
    return RunPass(first, kind, make_summarizer, merge);
  }
  return records > 0 || inputs.may_be_empty ? absl::OkStatus()
                                            : NoRecordsError(inputs.sources.size());
}

}  // namespace exparse

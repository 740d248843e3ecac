#include "analysis/pass.h"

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

// Reads `sources` in place of the inputs' own, and adds what it reads to `read`.
absl::Status ReadAndMerge(const Inputs& inputs, const std::vector<Source>& sources,
                          std::optional<RecordKind> kind,
                          const std::function<BatchPipeline::Processor()>& make_summarizer,
                          absl::FunctionRef<absl::Status(BatchPipeline::Output&)> merge,
                          Sample& read) {
  // Large enough that merging is a small part of the work. Results depend on these two.
  constexpr size_t kBatchRecords = 4096;
  constexpr size_t kBatchBytes = size_t{2} << 20;
  constexpr std::chrono::milliseconds kAskEvery(50);
  const auto make_processor = [make_summarizer] {
    return [summarize = make_summarizer()](const BatchPipeline::Input& input) {
      auto output = std::make_unique<CountedOutput>();
      output->records = input.batch.records.size();
      output->memory_bytes = input.batch.records.bytes();
      output->summary = summarize(input);
      return output;
    };
  };
  BatchPipeline pipeline(Selection::All(sources, inputs.limit - read.records),
                         {.epoch = {.batch_size = kBatchRecords, .batch_bytes = kBatchBytes},
                          .check = {.enabled = true, .kind = kind},
                          .max_record_bytes = inputs.max_record_bytes,
                          .threads = inputs.threads},
                         make_processor);
  while (!inputs.stop || !inputs.stop()) {
    if (!pipeline.Wait(kAskEvery)) continue;
    const std::unique_ptr<BatchPipeline::Output> taken = pipeline.Take();
    if (taken == nullptr) return pipeline.outcome();
    const auto& output = static_cast<CountedOutput&>(*taken);
    EXPARSE_RETURN_IF_ERROR(merge(*output.summary));
    read = {read.records + output.records, read.bytes + output.memory_bytes};
    if (inputs.progress) inputs.progress(read.records);
  }
  return absl::CancelledError("the pass was stopped");
}

}  // namespace

absl::Status NoRecordsError(size_t files) {
  return absl::InvalidArgumentError(files == 1 ? "the file holds no records"
                                               : "the files hold no records");
}

absl::Status RunPass(const Inputs& inputs, std::optional<RecordKind> kind,
                     const std::function<BatchPipeline::Processor()>& make_summarizer,
                     absl::FunctionRef<absl::Status(BatchPipeline::Output&)> merge) {
  if (inputs.limit == 0) return absl::OkStatus();
  Sample read = {0, 0};
  if (inputs.sample) {
    SampleRounds rounds(inputs.sources, *inputs.sample);
    for (auto some = rounds.Next(read); !some.empty() && read.records < inputs.limit;
         some = rounds.Next(read))
      EXPARSE_RETURN_IF_ERROR(ReadAndMerge(inputs, some, kind, make_summarizer, merge, read));
  } else {
    EXPARSE_RETURN_IF_ERROR(
        ReadAndMerge(inputs, inputs.sources, kind, make_summarizer, merge, read));
  }
  return read.records > 0 || inputs.may_be_empty ? absl::OkStatus()
                                                 : NoRecordsError(inputs.sources.size());
}

}  // namespace exparse

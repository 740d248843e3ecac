#include "core/parser.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/assemble/arena.h"
#include "core/assemble/assembler.h"
#include "core/decode/chunk.h"
#include "core/diagnosis.h"
#include "core/error.h"

namespace exparse {
namespace {

// More chunks than threads, so that a late or slow thread takes fewer.
constexpr size_t kChunksPerThread = 8;
// Every chunk stages every column, so a very wide plan gets fewer chunks.
constexpr size_t kMaxChunkColumns = size_t{1} << 17;

// Working memory is bounded too, or defaults and shared keys could exhaust it
// before the output's size is known. A staged string takes 4 times its output,
// and a buffer may have twice the room it uses.
constexpr size_t kWorkingBytesPerByte = 10;
constexpr size_t kWorkingBytesPerColumn = 4096;

absl::Status CheckBatch(const RecordBatch& records, const ParseOptions& options) {
  if (options.single && records.size() != 1) {
    return Refusal(v1::REASON_INVALID_REQUEST,
                   absl::StrCat("single needs 1 record, not ", records.size()));
  }
  if (!records.names().empty() && records.names().size() != records.size()) {
    return Refusal(v1::REASON_INVALID_REQUEST,
                   absl::StrCat("there are ", records.size(), " records but ",
                                records.names().size(), " names"));
  }
  return absl::OkStatus();
}

absl::Status OutputTooLarge(const BatchJob& job) {
  return LimitError("max-response-bytes", "the size of this batch's tensors", job.max_output_bytes);
}

absl::Status MemoryRefused(const BatchJob& job) {
  return job.allowance.gate_refused()
             ? OverloadError("memory-budget", "too little memory is free for this batch")
             : OutputTooLarge(job);
}

void AddRefusals(const BatchJob& job, const Chunk& chunk) {
  if (chunk.refusals().empty()) return;
  Refusals& all = job.result.refusals;
  for (const Chunk::Refusal& refusal : chunk.refusals()) {
    if (all.errors.size() == Refusals::kMaxErrors) break;
    const size_t index = refusal[0].record;
    const auto name =
        job.records.names().empty() ? std::nullopt : std::optional(job.records.names()[index]);
    all.errors.push_back(Diagnose(job.plan, job.records[index].bytes, name, refusal));
  }
  AddEach(chunk.refusal_counts().by_reason, all.by_reason);
  all.by_feature.resize(job.plan.features().size());
  for (size_t i = 0; i < all.by_feature.size(); ++i)
    AddEach(chunk.refusal_counts().by_feature[i], all.by_feature[i]);
}

void MergeStatistics(absl::Span<Chunk> chunks, Statistics& all) {
  all.features.swap(chunks[0].statistics().features);
  all.moments.swap(chunks[0].statistics().moments);
  all.items = all.entries = all.general_entries = 0;
  for (Chunk& chunk : chunks) {
    const Statistics& part = chunk.statistics();
    all.items += part.items;
    all.entries += part.entries;
    all.general_entries += part.general_entries;
    if (&chunk == chunks.data()) continue;
    AddEach(part.features, all.features);
    AddEach(part.moments, all.moments);
  }
}

// Sparse indices were written without it.
void DropBatchDimension(const Plan& plan, Result& result) {
  if (plan.kind() == RecordKind::kExampleList) result.tensors.back().shape.remove_prefix(1);
  for (const Plan::Feature& feature : plan.features()) {
    Tensor* tensors = &result.tensors[feature.first_tensor];
    if (feature.spec->has_ragged()) {
      tensors[1].info = nullptr;
    } else if (feature.dense) {
      tensors[0].shape.remove_prefix(1);
      if (feature.section == v1::SECTION_FEATURE_LISTS) tensors[1].shape.remove_prefix(1);
    }
  }
  std::erase_if(result.tensors, [](const Tensor& tensor) { return tensor.info == nullptr; });
}

}  // namespace

class Parser::Workspace {
 public:
  absl::Status Parse(const BatchJob& job, const ParserOptions& options) {
    Result& result = job.result;
    const size_t rows = job.records.size();
    if (SaturatingMultiply(rows, job.plan.min_row_bytes()) > job.max_output_bytes)
      return OutputTooLarge(job);
    if (!AllocateInPlaceTensors(job)) return MemoryRefused(job);
    result.valid.assign(job.options.skip_bad_records ? rows : 0, 1);
    result.statistics.features_per_record.resize(rows);
    result.statistics.values_per_record.resize(rows);

    Split(job, options);
    const absl::Span<Chunk> chunks(chunks_.data(), bounds_.size() - 1);
    assembler_.Start(job, chunks);
    ForEachChunk(options, [&](size_t i) {
      chunks[i].Decode(job, bounds_[i], bounds_[i + 1]);
      if (chunks[i].outcome() == Chunk::Outcome::kDone) assembler_.Measure(i);
    });
    for (const Chunk& chunk : chunks) {
      if (chunk.outcome() == Chunk::Outcome::kNoMemory) return MemoryRefused(job);
      if (chunk.outcome() == Chunk::Outcome::kCancelled)
        return absl::CancelledError("the parse was cancelled");
      if (chunk.outcome() == Chunk::Outcome::kBadRecord) {
        AddRefusals(job, chunk);
        return ToStatus(result.refusals.errors[0]);
      }
    }

    const size_t staged_bytes = assembler_.Size();
    if (staged_bytes > job.max_output_bytes - rows * job.plan.in_place_row_bytes())
      return OutputTooLarge(job);
    if (!assembler_.Allocate()) return MemoryRefused(job);
    if (staged_bytes > 0) ForEachChunk(options, [&](size_t i) { assembler_.Write(i); });

    for (const Chunk& chunk : chunks) AddRefusals(job, chunk);
    MergeStatistics(chunks, result.statistics);
    if (job.options.single) DropBatchDimension(job.plan, result);
    return absl::OkStatus();
  }

  size_t retained_bytes = 0;  // An upper bound.

 private:
  // Divides the batch into chunks of about equal bytes.
  void Split(const BatchJob& job, const ParserOptions& options) {
    const RecordBatch& records = job.records;
    threads_ = 1;
    if (options.pool != nullptr) {
      threads_ = std::min({options.pool->threads(), job.options.max_threads, records.size(),
                           records.bytes() / std::max<size_t>(options.min_bytes_per_thread, 1),
                           kMaxChunkColumns / job.plan.columns().size()});
    }
    bounds_.assign(1, 0);
    if (threads_ > 1) {
      const size_t chunk_bytes = records.bytes() / (threads_ * kChunksPerThread) + 1;
      for (size_t record = 0, bytes = 0; record + 1 < records.size(); ++record) {
        bytes += records[record].bytes.size();
        if (bytes >= chunk_bytes * bounds_.size()) bounds_.push_back(record + 1);
      }
    }
    bounds_.push_back(records.size());
    if (chunks_.size() < bounds_.size() - 1) chunks_.resize(bounds_.size() - 1);
  }

  template <typename Task>
  void ForEachChunk(const ParserOptions& options, Task task) {
    if (threads_ > 1) {
      options.pool->Run(bounds_.size() - 1, threads_, task);
    } else {
      task(0);
    }
  }

  size_t threads_ = 1;
  std::vector<size_t> bounds_;
  std::vector<Chunk> chunks_;
  Assembler assembler_;
};

Parser::Parser(const ParserOptions& options)
    : options_(options), kernels_(options.fast_path ? &ChooseKernels() : nullptr) {}
Parser::Parser(Parser&&) noexcept = default;
Parser& Parser::operator=(Parser&&) noexcept = default;
Parser::~Parser() = default;

absl::Status Parser::Parse(const Plan& plan, const RecordBatch& records,
                           const ParseOptions& options, Result& result) {
  if (workspace_ == nullptr) workspace_ = std::make_unique<Workspace>();
  result.refusals.errors.clear();
  result.refusals.by_reason = {};
  result.refusals.by_feature.clear();

  const size_t max_output_bytes = std::min(options.max_output_bytes, kMaxOutputBytes);
  const size_t threads = options_.pool != nullptr ? options_.pool->threads() : 1;
  Allowance allowance(
      kWorkingBytesPerByte * (max_output_bytes + records.bytes()) +
          kWorkingBytesPerColumn * (plan.columns().size() + 1) * threads * kChunksPerThread,
      &options.reserve_memory);
  const size_t storage_before = result.storage[0].capacity() + result.storage[1].capacity();
  absl::Status status = CheckBatch(records, options);
  if (status.ok()) {
    status = workspace_->Parse(
        {plan, records, options, kernels_, max_output_bytes, allowance, result}, options_);
  }
  if (!status.ok()) result.tensors.clear();
  if (!status.ok() || !options.statistics) result.statistics.Clear();

  const size_t storage_after = result.storage[0].capacity() + result.storage[1].capacity();
  workspace_->retained_bytes += allowance.taken() - (storage_after - storage_before);
  if (workspace_->retained_bytes > options_.max_retained_bytes) workspace_.reset();
  return status;
}

}  // namespace exparse

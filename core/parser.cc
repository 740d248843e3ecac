#include "core/parser.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include <atomic>
#include <new>
#include <optional>
#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/base/saturating.h"
#include "core/context/context_reader.h"
#include "core/context/joined_records.h"
#include "core/decode/chunk.h"
#include "core/decode/diagnosis.h"
#include "core/error.h"
#include "core/write/assembler.h"
#include "core/write/chunk_sink.h"

namespace exparse {
namespace {

// More chunks than threads, so that a late or slow thread takes fewer.
constexpr size_t kChunksPerThread = 8;
// Every chunk stages every column, so a very wide plan gets fewer chunks.
constexpr size_t kMaxChunkColumns = size_t{1} << 15;

// Working memory is bounded too, or defaults and shared keys could exhaust it
// before the output's size is known. A staged string takes 4 times its output,
// and a buffer may have twice the room it uses.
constexpr size_t kWorkingBytesPerByte = 10;
constexpr size_t kWorkingBytesPerRecord = 16;
constexpr size_t kWorkingBytesPerColumn = 4096;
// The tables of a block, and a fault for every cell.
constexpr size_t kWorkingBytesPerChunk = size_t{1} << 20;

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
  return LimitError("max_output_bytes", "the size of this batch's tensors", job.max_output_bytes);
}

absl::Status Stopped(const BatchJob& job) {
  const Allowance& allowance = job.allowance;
  return allowance.cancelled() || allowance.gate_refused() || allowance.system_refused()
             ? WhyStopped(allowance)
             : OutputTooLarge(job);
}

bool AddErrors(const BatchJob& job, const FaultLog& faults, std::vector<v1::Error>& errors) {
  // An error tells of the record as it would be with its context before it.
  const std::string_view context = job.records.context();
  Buffer joined;
  Meter meter(job.allowance);
  const auto append = [&](std::string_view bytes) {
    char* out = joined.Extend<char>(bytes.size(), job.allowance);
    return out != nullptr && meter.Copy(out, bytes.data(), bytes.size());
  };
  for (FaultLog::Refusal refusal : faults.refusals()) {
    if (errors.size() == Refusals::kMaxErrors) break;
    const size_t index = refusal[0].record;
    std::string_view record = job.records[index].bytes;
    if (!context.empty()) {
      if (joined.size() == 0 && !append(context)) return false;
      joined.Resize(context.size());
      if (!append(record)) return false;
      record = joined.view();
      if (refusal[0].reason == v1::REASON_MALFORMED) refusal[0].found += context.size();
    }
    const auto name =
        job.records.names().empty() ? std::nullopt : std::optional(job.records.names()[index]);
    errors.push_back(Diagnose(job.program, record, job.joined_bytes, name, refusal));
  }
  return true;
}

bool AddRefusals(const BatchJob& job, const FaultLog& faults, Refusals& all) {
  if (faults.refusals().empty()) return true;
  if (!AddErrors(job, faults, all.errors)) return false;
  AddEach(faults.counts().by_reason, all.by_reason);
  all.unfinished += faults.counts().unfinished;
  if (!job.allowance.Fit(all.by_feature, job.program.features().size())) return false;
  all.by_feature.resize(job.program.features().size());
  for (size_t i = 0; i < all.by_feature.size(); ++i)
    AddEach(faults.counts().by_feature[i], all.by_feature[i]);
  return true;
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
void DropBatchDimension(const Program& program, Result& result) {
  if (program.kind() == RecordKind::kExampleList) result.tensors.back().shape.remove_prefix(1);
  for (size_t index = 0; const Program::Feature& feature : program.features()) {
    if (feature.owner != index++) continue;
    const Program::Outputs& outputs = feature.outputs;
    if (feature.layout == Program::Layout::kRagged)
      result.tensors[outputs.row_splits[0]].info = nullptr;
    if (feature.layout != Program::Layout::kDense) continue;
    result.tensors[outputs.values].shape.remove_prefix(1);
    if (feature.section == v1::SECTION_FEATURE_LISTS)
      result.tensors[outputs.lengths].shape.remove_prefix(1);
  }
  std::erase_if(result.tensors, [](const Tensor& tensor) { return tensor.info == nullptr; });
}

}  // namespace

class Parser::Workspace {
 public:
  absl::Status Parse(BatchJob&& job, const ParserOptions& options, Result& result) {
    if (SaturatingMultiply(job.records.size(), job.program.min_row_bytes()) > job.max_output_bytes)
      return OutputTooLarge(job);
    auto context = ContextReader::Outcome::kDone;
    if (!job.records.context().empty() && job.records.size() > 0) {
      if (context_ == nullptr) context_ = std::make_unique<ContextReader>();
      context = context_->Read(job);
      job.context = &context_->context();
    }
    if (context == ContextReader::Outcome::kStopped) return Stopped(job);
    if (context == ContextReader::Outcome::kDone) {
      if (std::optional<absl::Status> status = ParseChunks(job, options, result))
        return *std::move(status);
    }
    return ParseJoined(job, context == ContextReader::Outcome::kDamaged, options, result);
  }

  BatchOutput output;
  ChunkSink* sink = nullptr;  // If it is given, it takes the place of the assembler.
  size_t retained_bytes = 0;  // An upper bound.

 private:
  absl::Status ParseJoined(const BatchJob& job, bool is_damaged, const ParserOptions& options,
                           Result& result) {
    const bool fits = JoinedRecords::BytesOf(job.records) <= job.max_output_bytes;
    Meter meter(job.allowance);
    const auto parse = [&](size_t count) {
      JoinedRecords joined;
      if (!joined.Join(job.records, count, is_damaged, meter)) return Stopped(job);
      BatchJob whole = job.With(joined.batch(), job.options, output);
      whole.joined_bytes = job.records.context().size();
      return Parse(std::move(whole), options, result);
    };
    // A bad context most likely fails the first record, and then the rest need not be copied.
    if (!job.options.skip_bad_records && job.records.size() > 1) EXPARSE_RETURN_IF_ERROR(parse(1));
    if (fits || job.records.size() == 1) return parse(job.records.size());
    return LimitError("max_output_bytes",
                      "the size of the records, each with a copy of the shared context,",
                      job.max_output_bytes);
  }

  // Gives nothing if the context must be joined to the records.
  std::optional<absl::Status> ParseChunks(const BatchJob& job, const ParserOptions& options,
                                          Result& result) {
    if (!AllocateInPlace(job, result, output)) return Stopped(job);
    Split(job, options);
    if (!job.allowance.Fit(chunks_, bounds_.size() - 1)) return Stopped(job);
    chunks_.resize(std::max(chunks_.size(), bounds_.size() - 1));
    const absl::Span<Chunk> chunks(chunks_.data(), bounds_.size() - 1);
    if (!assembler_.Start(job, chunks, result)) return Stopped(job);

    std::optional<absl::Status> status = Decode(job, options, chunks, result);
    if (status && status->ok())
      status = sink == nullptr ? Assemble(job, options, chunks, result) : sink->Write(chunks);
    for (Chunk& chunk : chunks) result.cost.work += chunk.meter().spent();
    return status;
  }

  std::optional<absl::Status> Decode(const BatchJob& job, const ParserOptions& options,
                                     absl::Span<Chunk> chunks, Result& result) {
    std::atomic<bool> stopped = false;
    const auto finish = [&](size_t i) {
      if (!chunks[i].Finish() || (sink == nullptr && !assembler_.Measure(i, chunks[i].meter())))
        stopped = true;
    };
    ForEachChunk(options, [&](size_t i) {
      chunks[i].Decode(job, bounds_[i], bounds_[i + 1]);
      if (chunks[i].outcome() == Chunk::Outcome::kDone && job.context == nullptr) finish(i);
    });
    if (job.allowance.cancelled()) return Stopped(job);
    for (const Chunk& chunk : chunks) {
      if (chunk.outcome() == Chunk::Outcome::kDone) continue;
      if (chunk.outcome() == Chunk::Outcome::kMustJoin) return std::nullopt;
      const bool refused = chunk.outcome() == Chunk::Outcome::kBadRecord &&
                           AddRefusals(job, chunk.faults(), result.refusals);
      return refused ? ToStatus(result.refusals.errors[0]) : Stopped(job);
    }
    if (job.context != nullptr) {
      // A few bytes of records can stand for any number of copies, so those are measured first.
      size_t bytes = job.records.size() * job.program.in_place_row_bytes();
      for (const Chunk& chunk : chunks)
        bytes = SaturatingAdd(bytes, chunk.inheritance().LeastOutputBytes());
      if (bytes > job.max_output_bytes) return OutputTooLarge(job);
      ForEachChunk(options, finish);
    }
    return stopped ? Stopped(job) : absl::OkStatus();
  }

  absl::Status Assemble(const BatchJob& job, const ParserOptions& options, absl::Span<Chunk> chunks,
                        Result& result) {
    const size_t staged_bytes = assembler_.Size();
    if (staged_bytes > job.max_output_bytes - job.records.size() * job.program.in_place_row_bytes())
      return OutputTooLarge(job);
    if (!assembler_.Allocate(output)) return Stopped(job);
    if (staged_bytes > 0)
      ForEachChunk(options,
                   [&](size_t i) { std::ignore = assembler_.Write(i, chunks[i].meter()); });
    for (const Chunk& chunk : chunks) {
      if (job.allowance.cancelled() || !AddRefusals(job, chunk.faults(), result.refusals))
        return Stopped(job);
    }
    MergeStatistics(chunks, result.statistics);
    if (job.options.single) DropBatchDimension(job.program, result);
    return absl::OkStatus();
  }

  // Divides the batch into chunks of about equal bytes.
  void Split(const BatchJob& job, const ParserOptions& options) {
    const RecordBatch& records = job.records;
    const size_t most_chunks = kMaxChunkColumns / job.program.inputs().size();
    threads_ = 1;
    if (options.pool != nullptr) {
      threads_ = std::min({options.pool->threads(), job.options.max_threads, records.size(),
                           records.bytes() / std::max<size_t>(options.min_bytes_per_thread, 1),
                           most_chunks});
    }
    bounds_.assign(1, 0);
    if (threads_ > 1) {
      const size_t chunk_bytes =
          records.bytes() / std::min(threads_ * kChunksPerThread, most_chunks) + 1;
      for (size_t record = 0, bytes = 0; record + 1 < records.size(); ++record) {
        bytes += records[record].bytes.size();
        if (bytes >= chunk_bytes * bounds_.size()) bounds_.push_back(record + 1);
      }
    }
    bounds_.push_back(records.size());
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
  std::unique_ptr<ContextReader> context_;
};

Parser::Parser(const ParserOptions& options)
    : options_(options), kernels_(options.fast_path ? &ChooseKernels() : nullptr) {}
Parser::Parser(Parser&&) noexcept = default;
Parser& Parser::operator=(Parser&&) noexcept = default;
Parser::~Parser() = default;

absl::Status Parser::Parse(const Plan& plan, const RecordBatch& records,
                           const ParseOptions& options, Result& result, ChunkSink* sink) {
  if (workspace_ == nullptr) workspace_ = std::make_unique<Workspace>();
  workspace_->sink = sink;
  if (result.plan.get() != &plan) result.plan = plan.shared_from_this();
  result.refusals.Clear();
  result.cost = {};

  const Program& program = Program::Of(plan);
  const size_t max_output_bytes = std::min(options.max_output_bytes, kMaxOutputBytes);
  const size_t threads = options_.pool != nullptr ? options_.pool->threads() : 1;
  Allowance allowance(
      kWorkingBytesPerByte * (max_output_bytes + records.bytes() + records.context().size()) +
          kWorkingBytesPerRecord * records.size() +
          (kWorkingBytesPerChunk + kWorkingBytesPerColumn * program.inputs().size()) * threads *
              kChunksPerThread,
      &options.reserve_memory, &options.cancelled);
  const size_t result_bytes = result.MemoryBytes();
  absl::Status status = CheckBatch(records, options);
  if (status.ok()) {
    try {
      status = workspace_->Parse(
          {program, records, options, kernels_, max_output_bytes, allowance, workspace_->output},
          options_, result);
    } catch (const std::bad_alloc&) {
      workspace_->retained_bytes = SIZE_MAX / 2;  // It is in no state to be used again.
      status = OutOfMemory();
    }
  }
  if (!status.ok() || sink != nullptr) result.tensors.clear();
  if (!status.ok() && !absl::IsInvalidArgument(status)) result.refusals.Clear();
  if (!status.ok() || !options.statistics) result.statistics.Clear();

  // What the result did not gain, the workspace has.
  result.cost.bytes = allowance.taken();
  workspace_->retained_bytes += allowance.taken() + result_bytes - result.MemoryBytes();
  if (workspace_->retained_bytes > options_.max_retained_bytes) workspace_.reset();
  return status;
}

}  // namespace exparse

#include "service/batch_handler.h"

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "service/response_writer.h"

namespace exparse {
namespace {

ParserOptions OptionsFor(const ServerState& state, ThreadPool& pool) {
  ParserOptions options{.pool = &pool};
  // What parsers keep between batches is outside the budget, so keep it small.
  options.max_retained_bytes =
      std::min(options.max_retained_bytes, state.budget.limit() / 16 / pool.threads());
  return options;
}

}  // namespace

BatchHandler::BatchHandler(ServerState& state, ThreadPool& pool)
    : state_(state), parser_(OptionsFor(state, pool)) {}

absl::Status BatchHandler::Handle(const Batch& batch, grpc::ByteBuffer& response) {
  const MemoryBudget& budget = state_.budget;
  const size_t ceiling = batch.memory.bytes() + budget.batch_limit();
  std::atomic<bool> can_never_fit = false;
  const Allowance::Gate reserve = [&](size_t bytes) {
    if (batch.memory.bytes() + bytes > ceiling) can_never_fit = true;
    return !can_never_fit && batch.memory.TryAdd(bytes, budget.limit());
  };
  absl::Status status = ReadAndParse(batch, reserve, response);
  if (can_never_fit) {
    status = LimitError("memory-budget", "the memory for this batch, which may be half the budget,",
                        budget.batch_limit());
  }

  if (!status.ok()) {
    const v1::Error error = ErrorOf(status);
    // Clients mend these by themselves, and metrics count them.
    const bool routine = error.reason() == v1::REASON_OVERLOADED ||
                         error.reason() == v1::REASON_UNKNOWN_CONFIG || absl::IsCancelled(status);
    if (!routine) state_.errors.Add(config_ ? config_->metrics.label() : "", error);
  }
  result_.storage = {};
  request_.Clear();
  config_.reset();
  return status;
}

absl::Status BatchHandler::Register(const grpc::ByteBuffer& request, grpc::ByteBuffer& response) {
  const absl::StatusOr<std::string> serialized = ReadRegisterRequest(request, state_.options);
  if (!serialized.ok()) return serialized.status();
  const absl::StatusOr<ConfigStore::Handle> config = state_.configs.Register(*serialized);
  if (!config.ok()) return config.status();
  v1::RegisterConfigResponse message;
  message.set_config_id((*config)->plan->id());
  response = ToByteBuffer(message);
  return absl::OkStatus();
}

absl::Status BatchHandler::ReadAndParse(const Batch& batch, const Allowance::Gate& reserve,
                                        grpc::ByteBuffer& response) {
  const ServerOptions& limits = state_.options;
  Allowance allowance(SIZE_MAX, &reserve);
  EXPARSE_RETURN_IF_ERROR(request_.Read(batch.request, limits, allowance));
  const v1::ParseRequest& header = request_.header();
  absl::StatusOr<ConfigStore::Handle> config = request_.config()
                                                   ? state_.configs.Register(*request_.config())
                                                   : state_.configs.Find(header.config_id());
  if (!config.ok()) return config.status();
  config_ = *std::move(config);

  const ParseOptions options{
      .single = header.single(),
      .skip_bad_records = header.skip_bad_records(),
      .compact_indices = header.compact_indices(),
      .max_output_bytes = limits.max_response_bytes,
      .max_nesting = limits.max_nesting,
      .max_threads = batch.max_threads,
      .reserve_memory = std::cref(reserve),
      .cancelled = [&] { return batch.cancelled.load(std::memory_order_relaxed); }};
  const auto start = std::chrono::steady_clock::now();
  if (absl::Status status = parser_.Parse(*config_->plan, request_.records(), options, result_);
      !status.ok()) {
    config_->metrics.AddRefusals(result_.refusals);
    return status;
  }
  if (!reserve(EncodingBytes(result_, header.encoding()))) {
    return OverloadError("memory-budget", "too little memory is free for this response");
  }
  config_->metrics.AddBatch(result_, start);
  config_->metrics.AddRefusals(result_.refusals);
  if (!result_.refusals.errors.empty())
    state_.errors.Add(config_->metrics.label(), result_.refusals.errors[0]);
  state_.metrics.batch_records.Observe(static_cast<double>(request_.records().size()));
  state_.metrics.entries.Increment(static_cast<double>(result_.statistics.entries));
  state_.metrics.general_entries.Increment(static_cast<double>(result_.statistics.general_entries));
  return WriteResponse(*config_->plan, header, result_, response);
}

}  // namespace exparse

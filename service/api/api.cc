#include "service/api/api.h"

#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/error.h"
#include "service/api/request_reader.h"
#include "service/api/response_writer.h"

namespace exparse {
namespace {

// Core names a limit after its option. An operator knows it by its flag.
void NameTheFlag(v1::Error& error) {
  if (error.limit().empty()) return;
  if (error.limit() == "max_output_bytes") error.set_limit("max-response-bytes");
  if (error.limit() == "max_nesting") error.set_limit("max-nesting");
  absl::StrAppend(error.mutable_message(), " (", error.limit(), ")");
}

double InSeconds(Engine::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

bool IsParse(Method method) { return method == Method::kParse || method == Method::kParseStream; }

}  // namespace

struct Api::Exchange {
  Method method;
  Pieces request;
  Done done;
  Engine::Clock::time_point received = Engine::Clock::now();
  ConfigStore::Handle config = {};
  Reply reply = {};
};

void Api::Submit(Method method, Pieces request, Terms terms, Done done) {
  terms.request_bytes = TotalBytes(request);
  terms.alone = lone_caller();
  metrics_.received_bytes.Increment(static_cast<double>(terms.request_bytes));
  const auto exchange = std::make_shared<Exchange>(Exchange{method, request, std::move(done)});
  const auto run = [this, &exchange = *exchange](Work& work) {
    absl::StatusOr<Reply> reply = Run(exchange, work);
    if (!reply.ok()) return reply.status();
    exchange.reply = *std::move(reply);
    return absl::OkStatus();
  };
  engine_.Submit(
      {terms, run, [this, exchange](absl::Status status, Engine::Clock::duration waited) {
         Finish(*exchange, std::move(status), waited);
       }});
}

absl::StatusOr<Reply> Api::Run(Exchange& exchange, Work& work) {
  if (IsParse(exchange.method)) return Parse(exchange, work);
  if (exchange.method == Method::kRegisterConfig) {
    const absl::StatusOr<Buffer> bytes =
        ReadRegisterRequest(exchange.request, options_, work.meter());
    const auto config = bytes.ok() ? Register(*bytes, work) : bytes.status();
    if (!config.ok()) return config.status();
    v1::RegisterConfigResponse response;
    response.set_config_id((*config)->plan->id());
    return WriteMessage(response, work);
  }
  const absl::StatusOr<std::string> name = ReadNameRequest(exchange.request, work.meter());
  if (!name.ok()) return name.status();
  if (exchange.method == Method::kListConfigs) return ListConfigs(*name, work);
  const absl::StatusOr<ConfigStore::Handle> config = configs_.Find(*name);
  if (!config.ok()) return config.status();
  return WriteGetConfigResponse(*(*config)->plan, work);
}

absl::StatusOr<ConfigStore::Handle> Api::Register(const Buffer& config, Work& work) {
  const size_t before = work.bytes();
  absl::StatusOr<ConfigStore::Handle> handle = configs_.Register(config.view(), work.meter());
  // The store has its own reservation for what remains of it.
  work.GiveBack(work.bytes() - before);
  return handle;
}

absl::StatusOr<Reply> Api::Parse(Exchange& exchange, Work& work) {
  const absl::StatusOr<DecodedRequest> request =
      ReadParseRequest(exchange.request, options_, work.meter());
  if (!request.ok()) return request.status();
  const v1::ParseRequest& header = request->header;
  if (exchange.config == nullptr) {
    absl::StatusOr<ConfigStore::Handle> found =
        request->config ? Register(*request->config, work) : configs_.Find(header.config_id());
    if (!found.ok()) return found.status();
    exchange.config = *std::move(found);
  }
  const StoredConfig& config = *exchange.config;

  ParsedBatch batch;
  Result& result = batch.result;
  const ParseOptions options{.single = header.single(),
                             .skip_bad_records = header.skip_bad_records(),
                             .compact_indices = header.compact_indices(),
                             .smallest_indices = header.smallest_indices(),
                             .step_counts = header.step_counts(),
                             .max_output_bytes = options_.max_response_bytes,
                             .max_nesting = options_.max_nesting};
  if (absl::Status status = work.Parse(*config.plan, request->records, options, batch);
      !status.ok()) {
    config.metrics.AddRefusals(result.refusals);
    // A feature that fails every batch is the one most worth naming.
    if (config.drift && !result.refusals.errors.empty()) config.drift->Offer(request->records);
    return status;
  }
  for (v1::Error& error : result.refusals.errors) NameTheFlag(error);
  absl::StatusOr<Reply> reply = WriteParseResponse(header, batch, work);
  if (!reply.ok()) return reply;

  config.metrics.AddBatch(result, Engine::Clock::now() - batch.parse_time);
  config.metrics.AddRefusals(result.refusals);
  if (config.drift) config.drift->Offer(request->records);
  if (!result.refusals.errors.empty())
    errors_.Add(config.metrics.label(), result.refusals.errors[0]);
  metrics_.batch_records.Observe(static_cast<double>(request->records.size()));
  metrics_.entries.Increment(static_cast<double>(result.statistics.entries));
  metrics_.general_entries.Increment(static_cast<double>(result.statistics.general_entries));
  return reply;
}

absl::StatusOr<Reply> Api::ListConfigs(const std::string& page_token, Work& work) {
  constexpr size_t kPageSize = 1000;
  // A token is the sort key of the last config listed, so pages stay in step while
  // the cache changes.
  std::map<std::string, ConfigStore::Handle> page;
  bool more = false;
  for (const ConfigStore::Handle& config : configs_.List()) {
    if (!work.meter().Spend(128 * Meter::kStep)) return WhyStopped(work.allowance());
    // A token is no secret, so it holds a hash of the ID. Short IDs alone could be equal.
    std::string key = config->name.empty()
                          ? "1" + config->ShownId() + Sha256Hex(config->plan->id()).substr(0, 16)
                          : "0" + config->name;
    if (key > page_token) page.emplace(std::move(key), config);
    if (page.size() <= kPageSize) continue;
    page.erase(std::prev(page.end()));
    more = true;
  }
  v1::ListConfigsResponse response;
  for (const auto& [key, config] : page) {
    v1::ListConfigsResponse::Entry& entry = *response.add_configs();
    entry.set_config_id(config->ShownId());
    entry.set_name(config->name);
    entry.set_kind(NameOf(config->plan->kind()));
    entry.set_feature_count(static_cast<uint32_t>(
        std::ranges::count_if(config->plan->features(), &FeatureInfo::tensor_count)));
  }
  if (more) response.set_next_page_token(page.rbegin()->first);
  return WriteMessage(response, work);
}

absl::Status Api::Refuse(const absl::Status& status) {
  v1::Error error = ErrorOf(status);
  NameTheFlag(error);
  if (absl::IsResourceExhausted(status) && !error.limit().empty())
    metrics_.CountRefusal(error.limit());
  return ToStatus(error);
}

absl::Status Api::CheckBatchSize(size_t request_bytes) {
  absl::Status status = CheckRequestSize(request_bytes, options_);
  if (status.ok()) return status;
  Exchange exchange{
      Method::kParse, {}, [&](const absl::StatusOr<Reply>& reply) { status = reply.status(); }};
  Finish(exchange, status, {});
  return status;
}

absl::Status Api::OpenCall() {
  metrics_.open_calls.Increment();
  const size_t open = ++open_calls_;
  if (open > 1) crowded_until_ = Engine::Clock::time_point::max();
  if (open <= options_.max_streams) return absl::OkStatus();
  return Refuse(OverloadError("max-streams", "too many calls and streams are open"));
}

void Api::CloseCall(Method method, absl::StatusCode outcome) {
  // Callers who take turns overlap only now and then, but each of them should still get a thread.
  constexpr std::chrono::milliseconds kCrowdedFor(100);
  if (--open_calls_ == 1) crowded_until_ = Engine::Clock::now() + kCrowdedFor;
  metrics_.CountCall(method, outcome);
  metrics_.open_calls.Decrement();
}

void Api::Finish(Exchange& exchange, absl::Status status, Engine::Clock::duration waited) {
  if (!status.ok()) status = Refuse(status);
  if (IsParse(exchange.method)) {
    metrics_.queue_seconds.Observe(InSeconds(waited));
    metrics_.batch_seconds.Observe(InSeconds(Engine::Clock::now() - exchange.received));
    metrics_.CountBatch(status.code());
    // Clients mend the others by themselves, and metrics count them.
    if (absl::IsInvalidArgument(status) || ErrorReason(status) == v1::REASON_LIMIT)
      errors_.Add(exchange.config ? exchange.config->metrics.label() : "", ErrorOf(status));
  }
  exchange.config.reset();
  if (!status.ok()) return exchange.done(status);
  metrics_.sent_bytes.Increment(static_cast<double>(TotalBytes(exchange.reply.pieces)));
  exchange.done(std::move(exchange.reply));
}

}  // namespace exparse

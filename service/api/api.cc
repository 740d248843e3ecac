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
#include "service/process/log.h"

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
  GetOrigin origin = {};
  size_t request_bytes = 0;
  Engine::Clock::time_point received = Engine::Clock::now();
  ConfigStore::Handle config = {};
  Reply reply = {};
  // These are of the last run.
  std::optional<Engine::Clock::time_point> parse_start = {};
  Engine::Clock::duration parse_time = {};
  std::optional<v1::Error> skipped = {};
};

void Api::Submit(Method method, Pieces request, Terms terms, Done done, GetOrigin origin) {
  terms.request_bytes = TotalBytes(request);
  terms.alone = lone_caller();
  const auto exchange = std::make_shared<Exchange>(
      Exchange{method, request, std::move(done), std::move(origin), terms.request_bytes});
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
    exchange.config->metrics.AddRequest(exchange.request_bytes);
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
  absl::Status status = work.Parse(*config.plan, request->records, options, batch);
  exchange.parse_time = batch.parse_time;
  exchange.parse_start = Engine::Clock::now() - batch.parse_time;
  const auto observe = [&] {
    config.metrics.AddRefusals(result.refusals);
    if (config.drift) config.drift->Offer(request->records);
    if (capture_ != nullptr && !config.name.empty())
      capture_->Offer(config.name, request->records, result, !status.ok());
  };
  if (!status.ok()) {
    // A feature that fails every batch is the one most worth naming.
    if (!result.refusals.errors.empty()) observe();
    return status;
  }
  for (v1::Error& error : result.refusals.errors) NameTheFlag(error);
  absl::StatusOr<Reply> reply = WriteParseResponse(header, batch, work);
  if (!reply.ok()) return reply;

  config.metrics.AddBatch(result, Engine::Clock::now() - batch.parse_time);
  observe();
  if (!result.refusals.errors.empty()) exchange.skipped = result.refusals.errors[0];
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
  if (error.limit() == "memory-budget") configs_.MakeRoomForRequests();
  return ToStatus(error);
}

absl::Status Api::CheckBatchSize(size_t request_bytes, std::string_view start) {
  absl::Status status = CheckRequestSize(request_bytes, options_);
  return status.ok() ? status : RefuseBatch(status, request_bytes, start, {});
}

absl::Status Api::RefuseBatch(absl::Status status, size_t request_bytes, std::string_view start,
                              GetOrigin origin) {
  constexpr size_t kEnoughForLabels = 4096;
  const std::string copy(start.substr(0, kEnoughForLabels));
  const std::string_view piece = copy;
  Exchange exchange{Method::kParse,
                    {&piece, 1},
                    [&](const absl::StatusOr<Reply>& reply) { status = reply.status(); },
                    std::move(origin),
                    request_bytes};
  Finish(exchange, status, {});
  return status;
}

absl::Status Api::OpenCall(Method method, std::string_view start, const GetOrigin& origin) {
  metrics_.open_calls.Increment();
  const size_t open = ++open_calls_;
  if (open > 1) crowded_until_ = Engine::Clock::time_point::max();
  if (open <= options_.max_streams) return absl::OkStatus();
  const absl::Status status = OverloadError("max-streams", "too many calls and streams are open");
  return IsParse(method) ? RefuseBatch(status, 0, start, origin) : Refuse(status);
}

void Api::CloseCall(Method method, absl::StatusCode outcome) {
  // Callers who take turns overlap only now and then, but each of them should still get a thread.
  constexpr std::chrono::milliseconds kCrowdedFor(100);
  if (--open_calls_ == 1) crowded_until_ = Engine::Clock::now() + kCrowdedFor;
  metrics_.CountCall(method, outcome);
  metrics_.open_calls.Decrement();
}

void Api::Account(Exchange& exchange, const absl::Status& status, Engine::Clock::duration waited) {
  const Engine::Clock::duration total = Engine::Clock::now() - exchange.received;
  metrics_.queue_seconds.Observe(InSeconds(waited));
  const bool is_slow = InSeconds(total) > options_.slow_batch;
  if (exchange.config) {
    exchange.config->metrics.AddAnswer(status.code(), InSeconds(total),
                                       TotalBytes(exchange.reply.pieces));
    if (status.ok() && !exchange.skipped && !is_slow) return;
  }
  const RequestLabels labels =
      ReadRequestLabels(exchange.request, /*whole=*/exchange.parse_start.has_value());
  const ConfigMetrics config =
      exchange.config ? exchange.config->metrics : configs_.MetricsFor(labels.config_id);
  if (!exchange.config) {
    config.AddRequest(exchange.request_bytes);
    config.AddAnswer(status.code(), InSeconds(total), 0);
  }
  const bool lacks_id = absl::IsNotFound(status) && IsConfigId(labels.config_id);
  const bool failed = !status.ok() && !absl::IsCancelled(status) && !lacks_id;
  if (!failed && !exchange.skipped && !is_slow && !lacks_id) return;

  Origin origin = exchange.origin ? exchange.origin() : Origin();
  if (!origin.is_certified && !labels.caller.empty()) origin.caller = labels.caller;
  if (!labels.traceparent.empty()) origin.traceparent = labels.traceparent;
  // Most clients then send their config again, so this is no error of theirs.
  if (lacks_id)
    return Log(Severity::kInfo, "unknown_id",
               {{"id", labels.config_id.substr(0, kShortIdDigits)},
                {"caller", Callers::Shown(origin.caller)}});
  ReportBatch(
      {.config = config.label(),
       .origin = std::move(origin),
       .request_bytes = exchange.request_bytes,
       .error = failed ? ErrorOf(status) : exchange.skipped,
       .failed = failed,
       .queued = waited,
       .reading = std::max(
           (exchange.parse_start ? *exchange.parse_start - exchange.received : total) - waited, {}),
       .parsing = exchange.parse_time,
       .total = total},
      metrics_.callers, errors_);
}

void Api::Finish(Exchange& exchange, absl::Status status, Engine::Clock::duration waited) {
  if (!status.ok()) status = Refuse(status);
  if (IsParse(exchange.method)) Account(exchange, status, waited);
  exchange.config.reset();
  if (!status.ok()) return exchange.done(status);
  exchange.done(std::move(exchange.reply));
}

}  // namespace exparse

#include "clients/cpp/connection.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <random>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/error.h"
#include "transport/channel.h"
#include "transport/grpc_status.h"
#include "transport/slices.h"

namespace exparse {
namespace {

using std::chrono::microseconds;

constexpr microseconds kFirstBackoff(5'000);
constexpr microseconds kMaxBackoff(500'000);

// From half of `backoff` to all of it, so that clients do not retry in step.
microseconds Jittered(microseconds backoff) {
  thread_local std::minstd_rand random(std::random_device{}());
  return microseconds(
      std::uniform_int_distribution<int64_t>(backoff.count() / 2, backoff.count())(random));
}

SharedCall::Clock::time_point OnSteadyClock(Connection::Deadline deadline) {
  constexpr std::chrono::system_clock::duration kLongest = std::chrono::years(1);
  const auto now = std::chrono::system_clock::now();
  return SharedCall::Clock::now() + std::min(std::max(deadline, now) - now, kLongest);
}

// gRPC gives the cause of a failure to connect only as text, inside its own.
absl::Status WithPlainCause(const absl::Status& status, const std::string& target) {
  constexpr std::array<std::pair<const char*, const char*>, 9> kCauses = {{
      {"No such file", "there is no socket at that path"},
      {"Connection refused", "nothing is listening there"},
      {"Permission denied", "this user may not use the socket"},
      {"resolution failed", "the name does not resolve"},
      {"resolving", "the name does not resolve"},
      {"unreachable", "the network cannot reach it"},
      {"No route to host", "the network cannot reach it"},
      {"andshake failed", "the TLS handshake failed"},
      {"failed to connect", "it accepts no connection"},
  }};
  for (const auto& [sign, cause] : kCauses) {
    if (!absl::IsUnavailable(status) || !absl::StrContains(status.message(), sign)) continue;
    return absl::UnavailableError(absl::StrCat("cannot reach the server at ", Quote(target), ": ",
                                               cause, " (", status.message(), ")"));
  }
  return status;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Connection>> Connection::Open(const std::string& target,
                                                             const ClientOptions& given) {
  ClientOptions options = given;
  if (!options.caller.empty()) options.metadata.emplace_back(kCallerMetadata, options.caller);
  EXPARSE_RETURN_IF_ERROR(CheckMetadata(options.metadata));
  const auto credentials = MakeChannelCredentials(options.tls);
  if (!credentials.ok()) return credentials.status();
  grpc::ChannelArguments arguments;
  if (!options.tls_server_name.empty()) {
    if (options.tls.ca.empty())
      return absl::InvalidArgumentError("a TLS server name needs the CA of the server");
    arguments.SetSslTargetNameOverride(options.tls_server_name);
  } else if (target.starts_with("unix:")) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  }
  for (const ChannelArgument& argument : Http2Arguments())
    arguments.SetInt(argument.name, argument.value);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetLoadBalancingPolicyName("round_robin");
  // Our own retries do the job, with no second copy of each request.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A sidecar is back within moments, and gRPC would wait up to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A replica that has frozen, or whose machine is gone, keeps its connection open.
  for (const char* name :
       {GRPC_ARG_KEEPALIVE_TIME_MS, GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"})
    arguments.SetInt(name, kKeepaliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 2000);
  return std::make_shared<Connection>(
      target, grpc::CreateCustomChannel(target, *credentials, arguments), options);
}

bool IsTransient(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnknown: return true;
    case absl::StatusCode::kResourceExhausted: return ErrorOf(status).reason() != v1::REASON_LIMIT;
    default: return false;
  }
}

absl::StatusOr<grpc::ByteBuffer> Connection::CallOnce(const std::string& method,
                                                      const grpc::ByteBuffer& request,
                                                      Deadline deadline, const Metadata* metadata) {
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  for (const auto& [key, value] : metadata != nullptr ? *metadata : options_.metadata)
    context.AddMetadata(key, value);
  context.set_deadline(deadline);
  grpc::ByteBuffer response;
  grpc::Status status;
  const auto call = stub().PrepareUnaryCall(&context, method, request, &queue);
  call->StartCall();
  call->Finish(&response, &status, nullptr);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  if (!status.ok()) return WithPlainCause(FromGrpc(status), target_);
  return response;
}

void Connection::ForgetOldFailure() {
  constexpr std::chrono::milliseconds kConnectTime(200);
  if (transport_ != Transport::kSharedMemory ||
      channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return;
  }
  grpc::experimental::ChannelResetConnectionBackoff(channel_.get());
  channel_->WaitForConnected(
      std::min(NewDeadline(), std::chrono::system_clock::now() + kConnectTime));
}

void Connection::AnnounceWait(const absl::Status& cause) {
  if (announced_.exchange(true)) return;
  const std::string notice = absl::StrCat("waiting and retrying: ", cause.message());
  if (options_.on_wait) return options_.on_wait(notice);
  std::cerr << "exparse: " + notice + "\n";
}

// This loop does the waiting, and not gRPC's wait-for-ready, so that the last error
// is the real cause (no such socket, a bad certificate) rather than a timeout.
template <typename Attempt>
auto Connection::Repeat(Deadline deadline, Attempt attempt) {
  // A restart is over sooner than this, and is not worth a word.
  const Deadline announce_at = std::chrono::system_clock::now() + std::chrono::seconds(1);
  for (microseconds backoff = kFirstBackoff;; backoff = std::min(2 * backoff, kMaxBackoff)) {
    auto response = attempt();
    if (response.ok()) announced_ = false;
    if (response.ok() || !IsTransient(response.status()) ||
        std::chrono::system_clock::now() + 2 * backoff >= deadline) {
      return response;
    }
    if (std::chrono::system_clock::now() >= announce_at) AnnounceWait(response.status());
    // Older gRPC reconnects only while a thread waits inside it.
    const Deadline resume = std::chrono::system_clock::now() + Jittered(backoff);
    channel_->WaitForConnected(resume);
    std::this_thread::sleep_until(resume);
  }
}

absl::StatusOr<grpc::ByteBuffer> Connection::Call(const std::string& method,
                                                  const grpc::ByteBuffer& request,
                                                  Deadline deadline) {
  return Repeat(deadline, [&] { return CallOnce(method, request, deadline); });
}

bool WaitThroughSignals(SharedCall& call, Connection::Deadline until) {
  while (!call.Wait(OnSteadyClock(until))) {
    if (std::chrono::system_clock::now() >= until) return false;
  }
  return true;
}

absl::StatusOr<Response> Connection::ParseOnce(Request& request, bool with_config,
                                               Deadline deadline) {
  if (const std::unique_ptr<SharedCall> call = OpenShared(/*stream=*/false)) {
    call->Send(request.Pieces(with_config), OnSteadyClock(deadline));
    if (!WaitThroughSignals(*call, deadline))
      return absl::DeadlineExceededError("the server did not answer in time");
    if (std::optional<Buffer> bytes = call->Take()) {
      transport_ = Transport::kSharedMemory;
      return Response::Decode(*std::move(bytes));
    }
  }
  EXPARSE_RETURN_IF_ERROR(request.CopyRecords());
  const absl::StatusOr<grpc::ByteBuffer> bytes =
      CallOnce(kParseMethod, request.Bytes(with_config), deadline, &request.metadata());
  if (bytes.ok() || ErrorReason(bytes.status()) != v1::REASON_UNSPECIFIED)
    transport_ = Transport::kGrpc;
  if (!bytes.ok()) return bytes.status();
  return Response::Decode(ToBuffer(*bytes));
}

bool LacksContexts(const Request& request, const absl::Status& status) {
  return request.has_context() && ErrorReason(status) == v1::REASON_INVALID_REQUEST &&
         absl::StrContains(status.message(), "neither config nor config_id");
}

absl::Status Connection::Adapt(Request& request) const {
  return request.has_context() && std::chrono::steady_clock::now() < joins_until_.load()
             ? request.JoinContext()
             : absl::OkStatus();
}

absl::StatusOr<Response> Connection::Parse(Request& request, Deadline deadline) {
  // By then a rollout may have replaced the server.
  constexpr std::chrono::minutes kJoinFor(1);
  const auto parse = [&](bool with_config) -> absl::StatusOr<Response> {
    while (true) {
      EXPARSE_RETURN_IF_ERROR(Adapt(request));
      auto response = Repeat(deadline, [&] { return ParseOnce(request, with_config, deadline); });
      if (!LacksContexts(request, response.status())) return response;
      joins_until_ = std::chrono::steady_clock::now() + kJoinFor;
    }
  };
  absl::StatusOr<Response> response = parse(/*with_config=*/request.TakeResend());
  if (absl::IsNotFound(response.status()) && request.can_send_config()) {
    request.NoteMiss();
    response = parse(/*with_config=*/true);
  }
  if (response.ok()) request.NoteSuccess();
  return response;
}

}  // namespace exparse

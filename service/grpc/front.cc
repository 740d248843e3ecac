#include "service/grpc/front.h"

#include <grpc/grpc.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "service/grpc/call.h"
#include "transport/channel.h"

namespace exparse {
namespace {

// A peer is pinged this often, and is gone if it does not answer, or read, within the second.
constexpr std::chrono::milliseconds kPingEvery(10'000);
constexpr std::chrono::milliseconds kPeerPatience(15'000);

int ClampToInt(double value) { return static_cast<int>(std::min<double>(value, INT_MAX)); }

void ConfigureTransport(const ServerOptions& options, const MemoryPolicy& policy,
                        grpc::ServerBuilder& builder) {
  for (const ChannelArgument& argument : Http2Arguments(policy.stream_window))
    builder.AddChannelArgument(argument.name, argument.value);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, static_cast<int>(kPingEvery.count()));
  for (const char* name : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms",
                           "grpc.http2.settings_timeout", GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS}) {
    builder.AddChannelArgument(name, static_cast<int>(kPeerPatience.count()));
  }
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // By default gRPC drops a client that pings more often than every five minutes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMilliseconds / 10);
  // Room for health checks and reflection beside the parse calls.
  constexpr int kSpareCalls = 64;
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS,
                             ClampToInt(static_cast<double>(options.max_streams) + kSpareCalls));
  if (options.max_connection_age > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, ClampToInt(1000 * options.max_connection_age)));
  }
  // Above our own limit, whose refusal is structured and spares the stream.
  builder.SetMaxReceiveMessageSize(ClampToInt(2 * static_cast<double>(options.max_request_bytes)));
  // A compressed message could expand past every limit before we see it.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // Past this gRPC cancels calls at random. It is a last resort: Shed acts first, and chooses
  // better.
  grpc::ResourceQuota quota;
  builder.SetResourceQuota(quota.Resize(policy.resident_limit));
}

}  // namespace

GrpcFront::GrpcFront(const ServerOptions& options, const MemoryPolicy& policy, Engine& engine,
                     Api& api, ServiceMetrics& metrics, const std::atomic<bool>& ready)
    : engine_(engine), calls_({api, metrics, ready, service_, *queue_}) {
  ConfigureTransport(options, policy, builder_);
  builder_.RegisterAsyncGenericService(&service_);
}

GrpcFront::~GrpcFront() {
  // No operation may start on a queue that is shut down.
  calls_.AwaitEmpty();
  queue_->Shutdown();
  if (server_ == nullptr) HandleEvent();  // No thread is there to see it.
  queue_emptied_.get_future().wait();
}

void GrpcFront::Start(std::shared_ptr<grpc::ServerCredentials> credentials,
                      std::vector<std::unique_ptr<Listener>> listeners,
                      std::function<bool()> has_memory) {
  using External = grpc::ServerBuilder::experimental_type;
  connections_ = builder_.experimental().AddExternalConnectionAcceptor(
      External::ExternalConnectionType::FROM_FD, std::move(credentials));
  server_ = builder_.BuildAndStart();
  // A burst of calls should not have to wait for each to be handled before the next is matched.
  constexpr int kCallsAtTheReady = 8;
  for (int i = 0; i < kCallsAtTheReady; ++i) Call::Accept(calls_);
  engine_.AddSource([this] { return HandleEvent(); });
  const auto accepted = [this](int listener, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listener;
    parameters.fd = connection;
    connections_->HandleNewConnection(&parameters);
  };
  const auto refused = [this] { calls_.context().metrics.refused_connections.Increment(); };
  acceptor_.emplace(std::move(listeners),
                    Acceptor::Handler{std::move(has_memory), accepted, refused});
}

bool GrpcFront::HandleEvent() {
  void* tag = nullptr;
  bool ok = false;
  if (!queue_->Next(&tag, &ok)) {
    queue_emptied_.set_value();
    return false;
  }
  if (tag == &probe_) {
    probed_ = Clock::time_point::max();
  } else {
    Call::Dispatch(tag, ok);
  }
  return true;
}

bool GrpcFront::making_progress(Clock::time_point now) const {
  return now - std::chrono::seconds(10) < probed_.load();
}

void GrpcFront::Sweep(Clock::time_point now, bool short_of_memory) {
  calls_.Sweep(now, short_of_memory);
  if (shutdown_.valid()) SweepDrain(now);
  if (now < next_connection_check_) return;
  next_connection_check_ = now + std::chrono::seconds(1);
  acceptor_->CloseStuck(now, kPeerPatience);
  if (probed_.load() != Clock::time_point::max()) return;
  probed_ = now;
  probe_.emplace().Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), &probe_);
}

void GrpcFront::Drain(Clock::time_point deadline) {
  acceptor_->Stop();
  last_busy_ = Clock::now();
  close_at_ = deadline;
  shutdown_ = std::async(std::launch::async, [this] { server_->Shutdown(); });
}

// gRPC keeps each connection until its client confirms the goodbye, which an idle client may not
// do. So once every call has ended, and its last bytes have had time to leave, they are closed.
void GrpcFront::SweepDrain(Clock::time_point now) {
  constexpr std::chrono::milliseconds kLastBytesTime(500);
  if (calls_.open_calls() > 0) last_busy_ = now;
  if (drained() || now < std::min(close_at_, last_busy_ + kLastBytesTime)) return;
  grpc_server_cancel_all_calls(server_->c_server());
  acceptor_->CloseStuck(now, {});
}

bool GrpcFront::drained() const {
  return shutdown_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace exparse

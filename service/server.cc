#include "service/server.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>
#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <csignal>
#include <future>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/error.h"
#include "service/config_dir.h"
#include "service/config_service.h"
#include "service/health_service.h"
#include "service/http_server.h"
#include "service/log.h"
#include "service/parse_service.h"
#include "service/resources.h"
#include "transport/channel.h"

namespace exparse {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::chrono::milliseconds kSweepEvery(100);
constexpr int kSweepsPerReload = 5;
constexpr int kSweepsPerTrim = 50;
constexpr int kSweepsBeforeClosing = 5;
constexpr std::chrono::hours kConfigIdleTime(1);
// Room for health checks, reflection and config calls beside the parse calls.
constexpr int kSpareCalls = 64;

int ClampToInt(double value) { return static_cast<int>(std::min<double>(value, INT_MAX)); }

// By default glibc adapts these as it goes. It then returns gRPC's read buffers to
// the kernel after every batch, to fault them in again for the next, and keeps
// huge freed blocks on its heaps, where they count as resident.
void TuneAllocator(const ServerOptions& options) {
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(4 * kMiB));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(std::min(32 * kMiB, options.memory_budget / 32)));
  mallopt(M_ARENA_MAX, static_cast<int>(std::max<size_t>(options.threads / 2, 1)));
  Buffer::SetPoolLimit(std::min(256 * kMiB, options.memory_budget / 8));
}

void ConfigureTransport(const ServerOptions& options, grpc::ServerBuilder& builder) {
  // What calls may send before they are admitted must fit gRPC's quota, below.
  constexpr size_t kMinWindowBytes = size_t{64} << 10;
  const size_t window = std::max(options.memory_budget / 2 / options.max_streams, kMinWindowBytes);
  for (const ChannelArgument& argument : Http2Arguments(window))
    builder.AddChannelArgument(argument.name, argument.value);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // By default gRPC drops a client that pings more often than every five minutes.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMilliseconds / 10);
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
  // The last resort for bytes that are still arriving, which the budget cannot see:
  // past this, gRPC cancels calls.
  grpc::ResourceQuota quota;
  quota.Resize(options.memory_budget / 4 * 3)
      .SetMaxThreads(HealthService::kMaxWatches + kSpareCalls);
  builder.SetResourceQuota(quota);
}

class Server {
 public:
  explicit Server(const ServerOptions& options) : state_(options) {}

  ~Server() { parse_service_.Stop(); }

  absl::Status Start() {
    const ServerOptions& options = state_.options;
    const auto credentials = MakeServerCredentials(options.tls);
    if (!credentials.ok()) return credentials.status();
    std::vector<Address> addresses;
    for (const std::string& text : options.listen) {
      const absl::StatusOr<Address> address = Address::Parse(text);
      if (!address.ok()) return address.status();
      EXPARSE_RETURN_IF_ERROR(CheckAvailable(*address));
      addresses.push_back(*address);
    }
    absl::StatusOr<Address> http = Address::Parse(options.metrics_listen);
    if (http.ok()) http = http_.Start(*http);
    if (!http.ok()) return http.status();
    if (!options.config_dir.empty()) {
      EXPARSE_RETURN_IF_ERROR(config_dir_.emplace(options, state_.configs, state_.metrics).Load());
    }

    ConfigureTransport(options, builder_);
    builder_.RegisterService(&config_service_).RegisterService(&health_);
    for (Address& address : addresses)
      builder_.AddListeningPort(address.ToString(), *credentials, &address.port);
    // A socket must have its mode from the moment it exists. Nothing else is created.
    umask(~options.socket_mode & 0777);
    grpc_ = builder_.BuildAndStart();
    if (grpc_ == nullptr) return absl::UnavailableError("cannot listen on every address");
    state_.ready = true;
    parse_service_.Start();

    for (const Address& address : addresses)
      Log(Severity::kInfo, "listening", {{"address", address.ToString()}});
    Log(Severity::kInfo, "metrics_listening", {{"address", http->ToString()}});
    Log(Severity::kInfo, "ready",
        {{"version", EXPARSE_VERSION},
         {"threads", absl::StrCat(options.threads)},
         {"memory_budget", absl::StrCat(options.memory_budget)},
         {"tls", options.tls.cert.empty() ? "off" : (options.tls.ca.empty() ? "on" : "mutual")}});
    return absl::OkStatus();
  }

  // Call every kSweepEvery.
  void Tick() {
    parse_service_.Sweep();
    if (const absl::Status status = RefreshCredentials(state_.options.tls); !status.ok())
      Log(Severity::kError, "tls_reload_failed", {{"cause", std::string(status.message())}});
    if (++ticks_ % kSweepsPerReload == 0 && config_dir_) config_dir_->Reload();
    if (ticks_ % kSweepsPerTrim != 0) return;
    state_.configs.EvictIdle(ConfigStore::Clock::now() - kConfigIdleTime);
    Buffer::TrimPool();
    malloc_trim(0);
  }

  void Drain() {
    const ServerOptions& options = state_.options;
    state_.ready = false;
    Log(Severity::kInfo, "draining");
    const auto start = std::chrono::steady_clock::now();
    while (std::chrono::steady_clock::now() - start < Seconds(options.shutdown_delay)) {
      std::this_thread::sleep_for(kSweepEvery);
      Tick();
    }
    const auto deadline =
        std::chrono::system_clock::now() +
        std::chrono::duration_cast<std::chrono::milliseconds>(Seconds(options.shutdown_grace));
    health_.EndWatches();
    const std::future<void> stopped =
        std::async(std::launch::async, [&] { grpc_->Shutdown(deadline); });
    // gRPC keeps each connection until its client confirms the goodbye, which an idle client
    // may not do. So once every call has ended, and its last bytes have had time to leave,
    // the connections are closed.
    int quiet_sweeps = 0;
    do {
      parse_service_.Drain();
      quiet_sweeps = parse_service_.open_calls() == 0 ? quiet_sweeps + 1 : 0;
      if (quiet_sweeps == kSweepsBeforeClosing) grpc_server_cancel_all_calls(grpc_->c_server());
    } while (stopped.wait_for(kSweepEvery) != std::future_status::ready);
  }

 private:
  ServerState state_;
  HttpServer http_{state_};
  std::optional<ConfigDir> config_dir_;
  grpc::ServerBuilder builder_;
  ParseService parse_service_{state_, builder_};
  ConfigService config_service_{state_};
  HealthService health_{state_.ready};
  std::unique_ptr<grpc::Server> grpc_;
  uint64_t ticks_ = 0;
};

}  // namespace

absl::Status RunServer(const ServerOptions& given) {
  // Threads inherit the mask, so these signals go only to the wait below.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);  // It asks for a reload, which needs no asking.

  const ServerOptions options = WithResourceDefaults(given, ReadCgroupLimits());
  TuneAllocator(options);
  // Debian builds Abseil with this costly debugging aid on.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  {
    Server server(options);
    EXPARSE_RETURN_IF_ERROR(server.Start());
    const timespec interval = {0, std::chrono::nanoseconds(kSweepEvery).count()};
    while (sigtimedwait(&stop_signals, nullptr, &interval) < 0) server.Tick();
    server.Drain();
  }
  Log(Severity::kInfo, "stopped");
  return absl::OkStatus();
}

}  // namespace exparse

#include "service/server.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/error.h"
#include "service/configs/config_dir.h"
#include "service/grpc/front.h"
#include "service/grpc/library_logs.h"
#include "service/http/config_page.h"
#include "service/http/metrics_page.h"
#include "service/http/status_page.h"
#include "service/process/log.h"
#include "service/process/memory_guard.h"
#include "service/process/periodic.h"
#include "service/process/resources.h"
#include "service/shared_memory/listeners.h"

namespace exparse {
namespace {

using std::chrono::milliseconds;
using SteadyClock = std::chrono::steady_clock;

constexpr milliseconds kSweepEvery(50);
constexpr milliseconds kSweepWhileDraining(10);
constexpr milliseconds kReloadEvery(250);
constexpr milliseconds kTrimEvery(5000);
constexpr milliseconds kWatchEvery(250);
constexpr milliseconds kCaptureEvery(1000);
constexpr milliseconds kReviewEvery(2500);
constexpr std::chrono::hours kConfigIdleTime(1);
// Long enough for what was shed to be freed.
constexpr milliseconds kBrakeTime(20);

milliseconds FromSeconds(double seconds) {
  return milliseconds(static_cast<int64_t>(1000 * seconds));
}

// Makes the parts, gives each what it needs of the others, and keeps time for them.
class Server {
 public:
  explicit Server(const ServerOptions& options) : options_(options) {}

  absl::Status Start() {
    const auto credentials = MakeServerCredentials(options_.tls);
    if (!credentials.ok()) return credentials.status();
    std::vector<std::unique_ptr<Listener>> listeners;
    std::vector<std::string> addresses;
    for (const std::string& text : options_.listen) {
      auto listener = Listener::Open(text, options_.socket_mode);
      if (!listener.ok()) return listener.status();
      const Address& address = (*listener)->address();
      if (options_.shared_memory && options_.tls.cert.empty() && !address.path.empty())
        shm_listeners_->OpenBeside(address.path, options_.socket_mode);
      addresses.push_back(address.ToString());
      listeners.push_back(*std::move(listener));
    }
    std::vector<std::string> folders = options_.config_dir;
    std::erase(folders, "");
    if (!folders.empty())
      config_dir_.emplace(std::move(folders), configs_, budget_, metrics_, stopping_);
    if (capture_) EXPARSE_RETURN_IF_ERROR(capture_->Open());
    const absl::StatusOr<std::string> http = StartHttp();
    if (!http.ok()) return http.status();
    if (config_dir_) EXPARSE_RETURN_IF_ERROR(config_dir_->Load(options_.skip_broken_configs));

    engine_.Sweep(SteadyClock::now());
    started_ = ready_ = true;
    const auto has_memory = [this] { return guard_.has_room(); };
    grpc_.Start(*credentials, std::move(listeners), has_memory);
    if (!shm_listeners_->empty()) {
      shm_listeners_->Start(shared_memory_.emplace(options_, engine_, api_, metrics_), metrics_,
                            has_memory);
      fronts_.push_back(&*shared_memory_);
    }
    upkeep_.emplace(kReloadEvery, [this] { KeepUp(); });
    watch_.emplace(kWatchEvery, [this] { Watch(); });
    if (capture_)
      capturing_.emplace(kCaptureEvery, [this] { capture_->Advance(SteadyClock::now()); });
    for (const std::string& address : addresses)
      Log(Severity::kInfo, "listening", {{"address", address}});
    Log(Severity::kInfo, "metrics_listening", {{"address", *http}});
    Log(Severity::kInfo, "ready",
        {{"version", EXPARSE_VERSION},
         {"threads", absl::StrCat(options_.threads)},
         {"memory_budget", absl::StrCat(options_.memory_budget)},
         {"shared_memory", shared_memory_ ? "on" : "off"},
         {"tls", options_.tls.cert.empty() ? "off" : (options_.tls.ca.empty() ? "on" : "mutual")}});
    return absl::OkStatus();
  }

  // Does what is due, none of which blocks, and says how soon to call again.
  SteadyClock::duration Tick() {
    const MemoryGuard::Reading memory = guard_.Check(SteadyClock::now());
    const SteadyClock::time_point now = SteadyClock::now();
    if (memory.urgency > 0) {
      engine_.Brake(now + kBrakeTime);
      for (Front* front : fronts_) front->Shed(memory.urgency);
    }
    if (now >= next_sweep_) {
      next_sweep_ = now + (stopping_ ? kSweepWhileDraining : kSweepEvery);
      engine_.Sweep(now);
      const bool short_of_memory =
          engine_.short_of_memory() || (config_dir_ && config_dir_->short_of_memory(now));
      for (Front* front : fronts_) front->Sweep(now, short_of_memory);
    }
    return std::min(memory.check_again_in, next_sweep_ - now);
  }

  void Drain() {
    ready_ = false;
    Log(Severity::kInfo, "draining");
    const SteadyClock::time_point until = SteadyClock::now() + FromSeconds(options_.shutdown_delay);
    while (SteadyClock::now() < until) std::this_thread::sleep_for(Tick());
    stopping_ = true;
    // These go first, so that a new server that can have the gRPC socket can have them too.
    shm_listeners_.reset();
    api_.rules().Drain();
    for (Front* front : fronts_)
      front->Drain(SteadyClock::now() + FromSeconds(options_.shutdown_grace));
    next_sweep_ = {};
    while (!std::ranges::all_of(fronts_, &Front::drained)) std::this_thread::sleep_for(Tick());
    capturing_.reset();
    if (capture_) capture_->Advance(SteadyClock::now(), /*is_last=*/true);
  }

 private:
  absl::StatusOr<std::string> StartHttp() {
    if (options_.metrics_listen.starts_with("unix:"))
      return absl::InvalidArgumentError("the metrics address must be HOST:PORT");
    auto listener = Listener::Open(options_.metrics_listen, 0);
    if (!listener.ok()) return listener.status();
    std::string address = (*listener)->address().ToString();
    const auto health = [this](const std::string&) -> HttpResponse {
      const SteadyClock::time_point now = SteadyClock::now();
      if (!started_ || (engine_.making_progress(now) && grpc_.making_progress(now)))
        return {.body = "ok\n"};
      return {.status = 503, .body = "parsing has made no progress for 10 seconds\n"};
    };
    const auto readiness = [this](const std::string&) -> HttpResponse {
      return ready_ ? HttpResponse{.body = "ready\n"}
                    : HttpResponse{.status = 503, .body = "not ready\n"};
    };
    const auto broken = [this] {
      return config_dir_ ? config_dir_->broken_files() : std::vector<ConfigDir::BrokenFile>();
    };
    const auto metrics = [this](const std::string&) {
      return RenderMetricsPage(configs_, metrics_, budget_);
    };
    const auto status = [this, broken](const std::string&) {
      return RenderStatusPage(configs_, broken(), errors_, metrics_.callers, budget_, ready_);
    };
    const auto config = [this, broken](const std::string& query) {
      return RenderConfigPage(query, configs_, broken(), errors_, budget_);
    };
    http_.emplace(*std::move(listener),
                  std::map<std::string, HttpServer::Page>{
                      {"/healthz", {health}},
                      {"/readyz", {readiness}},
                      {"/metrics", {metrics, /*slow=*/true}},
                      {"/", {status, /*slow=*/true}},
                      {"/config", {config, /*slow=*/true, /*takes_query=*/true}}},
                  budget_.policy().page_share / 2);
    return address;
  }

  // What reads files or frees much memory.
  void KeepUp() {
    if (const absl::Status status = RefreshCredentials(options_.tls); !status.ok())
      Log(Severity::kError, "tls_reload_failed", {{"cause", std::string(status.message())}});
    const SteadyClock::time_point now = SteadyClock::now();
    if (config_dir_) config_dir_->Reload(now);
    if (now < next_trim_) return;
    next_trim_ = now + kTrimEvery;
    configs_.EvictIdle(now - kConfigIdleTime);
    MemoryGuard::TrimIdle();
  }

  // What looks at the traffic, which a slow disk must not hold up.
  void Watch() {
    const SteadyClock::time_point now = SteadyClock::now();
    configs_.AdvanceDrift(now);
    if (now < next_review_) return;
    next_review_ = now + kReviewEvery;
    configs_.ReviewMetrics(now);
  }

  const ServerOptions options_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> ready_ = false;
  std::atomic<bool> stopping_ = false;
  SteadyClock::time_point next_sweep_;
  SteadyClock::time_point next_trim_;
  SteadyClock::time_point next_review_;

  MemoryBudget budget_{MemoryPolicy(options_)};
  MemoryGuard guard_{budget_.policy(), options_.threads};
  ServiceMetrics metrics_{options_, budget_, grpc::Version()};
  RecentErrors errors_;
  ConfigStore configs_{options_, budget_, metrics_};
  std::optional<ConfigDir> config_dir_;
  Engine engine_{budget_, options_.threads};
  const std::unique_ptr<Capture> capture_ =
      options_.capture_dir.empty() ? nullptr
                                   : std::make_unique<Capture>(options_, budget_, metrics_);
  Api api_{options_, engine_, configs_, metrics_, errors_, capture_.get()};
  GrpcFront grpc_{options_, budget_.policy(), engine_, api_, metrics_, ready_};
  std::optional<SharedMemoryFront> shared_memory_;
  std::vector<Front*> fronts_ = {&grpc_};
  std::unique_ptr<ShmListeners> shm_listeners_ = std::make_unique<ShmListeners>();
  std::optional<HttpServer> http_;
  std::optional<Periodic> upkeep_;
  std::optional<Periodic> watch_;
  std::optional<Periodic> capturing_;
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
  std::signal(SIGIO, SIG_IGN);   // It comes if a config file is opened while it is being probed.

  CaptureLibraryLogs();
  // Debian builds Abseil with this costly debugging aid on.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const ServerOptions options = WithResourceDefaults(given, ReadCgroupLimits());
  std::optional<Periodic> last_resort;
  {
    Server server(options);
    EXPARSE_RETURN_IF_ERROR(server.Start());
    for (timespec pause = {}; sigtimedwait(&stop_signals, nullptr, &pause) < 0;)
      pause.tv_nsec = std::chrono::nanoseconds(server.Tick()).count();
    // Every answer has been sent or given up by then. A thread that is stuck in the kernel, on a
    // dead disk for one, must not keep the process.
    last_resort.emplace(FromSeconds(options.shutdown_delay + options.shutdown_grace + 2), [] {
      Log(Severity::kError, "stop_forced");
      FlushLog();
      std::_Exit(EXIT_FAILURE);
    });
    server.Drain();
  }
  Log(Severity::kInfo, "stopped");
  return absl::OkStatus();
}

}  // namespace exparse

#include "service/metrics/service_metrics.h"

#include <ctime>

#include "service/process/log.h"
#include "service/process/resources.h"

namespace exparse {
namespace {

using prometheus::MetricType;
using prometheus::Registry;

// Indexed by Method.
constexpr std::array<const char*, 5> kMethodNames = {"Parse", "ParseStream", "RegisterConfig",
                                                     "GetConfig", "ListConfigs"};

auto& Counters(Registry& registry, const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Counter& Counter(Registry& registry, const char* name, const char* help,
                             const prometheus::Labels& labels = {}) {
  return Counters(registry, name, help).Add(labels);
}

prometheus::Gauge& Gauge(Registry& registry, const char* name, const char* help,
                         const prometheus::Labels& labels = {}) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
}

prometheus::Histogram& Histogram(Registry& registry, const char* name, const char* help,
                                 absl::Span<const double> bounds) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(
      {}, prometheus::Histogram::BucketBoundaries(bounds.begin(), bounds.end()));
}

// `kind` is "config" or "baseline".
FileMetrics FilesOf(Registry& registry, const std::string& kind) {
  auto& reloads = Counters(registry, ("exparse_" + kind + "_reloads_total").c_str(),
                           "Such files read after start-up, or that failed.");
  return {reloads.Add({{"result", "ok"}}), reloads.Add({{"result", "failed"}}),
          Gauge(registry, ("exparse_broken_" + kind + "_files").c_str(),
                "Such files that cannot be used now.")};
}

template <typename T>
prometheus::MetricFamily Reading(const char* name, const char* help, MetricType type, T value) {
  prometheus::ClientMetric metric;
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return {name, help, type, {metric}};
}

constexpr char kReceived[] = "exparse_received_batches_total";
constexpr char kReceivedHelp[] = "Batches received, by the way that they came.";

}  // namespace

ServiceMetrics::ServiceMetrics(const ServerOptions& options, const MemoryBudget& budget,
                               const std::string& grpc_version)
    : queue_seconds(Histogram(registry_, "exparse_queue_wait_seconds",
                              "Time that a batch waited for a thread or for memory.",
                              kSecondsBounds)),
      batch_records(Histogram(registry_, "exparse_batch_records", "Records in a batch.",
                              {1, 4, 16, 64, 256, 1024, 4096, 16384, 65536})),
      grpc_batches(Counter(registry_, kReceived, kReceivedHelp, {{"transport", "grpc"}})),
      shared_memory_batches(
          Counter(registry_, kReceived, kReceivedHelp, {{"transport", "shared_memory"}})),
      regions(Gauge(registry_, "exparse_shared_memory_regions", "Open shared-memory connections.")),
      region_bytes(Gauge(registry_, "exparse_shared_memory_bytes", "The size of their regions.")),
      refused_regions(Counter(registry_, "exparse_shared_memory_refusals_total",
                              "Times that a client was refused a region, and left to use gRPC.")),
      entries(Counter(registry_, "exparse_entries_total", "Map entries and list steps read.")),
      general_entries(Counter(registry_, "exparse_general_path_entries_total",
                              "Entries and steps that the fast path left to the general decoder.")),
      open_calls(Gauge(registry_, "exparse_open_calls", "Parse calls and streams that are open.")),
      stalled_calls(
          Counter(registry_, "exparse_stalled_calls_total",
                  "Calls cancelled to free memory, because their client was not reading.")),
      refused_connections(
          Counter(registry_, "exparse_refused_connections_total",
                  "Connections closed at once, for want of descriptors or memory.")),
      cache_hits(
          Counter(registry_, "exparse_config_cache_hits_total", "Config lookups that found one.")),
      cache_misses(Counter(registry_, "exparse_config_cache_misses_total",
                           "Config lookups that found none.")),
      cache_evictions(Counter(registry_, "exparse_config_cache_evictions_total",
                              "Configs dropped from the cache.")),
      cache_bytes(
          Gauge(registry_, "exparse_config_cache_bytes", "Memory held by clients' configs.")),
      captured_records(Counter(registry_, "exparse_captured_records_total",
                               "Records written to the capture folder.")),
      capture_losses(
          Counter(registry_, "exparse_capture_lost_records_total",
                  "Records chosen for capture that the budget or the disk could not take.")),
      capture_bytes(Gauge(registry_, "exparse_capture_bytes", "The size of the captured files.")),
      config_files(FilesOf(registry_, "config")),
      baseline_files(FilesOf(registry_, "baseline")),
      budget_(budget),
      calls_(Counters(registry_, "exparse_calls_total", "Calls and streams that ended.")),
      refusals_(Counters(registry_, "exparse_refusals_total", "Requests refused by a limit.")) {
  for (size_t i = 0; i < kMethodNames.size(); ++i)
    ok_calls_[i] = &calls_.Add({{"method", kMethodNames[i]}, {"code", "OK"}});
  // A series that starts at zero lets a query see its first increase.
  for (const char* limit :
       {"max-request-bytes", "max-response-bytes", "max-records", "max-config-bytes",
        "max-features", "cache-bytes", "max-streams", "memory-budget"}) {
    refusals_.Add({{"limit", limit}});
  }
  Gauge(registry_, "exparse_build_info", "Always 1.",
        {{"version", EXPARSE_VERSION}, {"grpc", grpc_version}})
      .Set(1);
  Gauge(registry_, "exparse_threads", "Threads that may parse at once.")
      .Set(static_cast<double>(options.threads));
  Gauge(registry_, "exparse_memory_budget_bytes", "The memory budget.")
      .Set(static_cast<double>(budget.policy().budget));
  Gauge(registry_, "process_start_time_seconds", "When the process started, in Unix time.")
      .Set(static_cast<double>(std::time(nullptr)));
}

void ServiceMetrics::CountCall(Method method, absl::StatusCode code) {
  const auto index = static_cast<size_t>(method);
  if (code == absl::StatusCode::kOk) return ok_calls_[index]->Increment();
  calls_.Add({{"method", kMethodNames[index]}, {"code", absl::StatusCodeToString(code)}})
      .Increment();
}

void ServiceMetrics::CountRefusal(const std::string& limit) {
  refusals_.Add({{"limit", limit}}).Increment();
}

std::vector<prometheus::MetricFamily> ServiceMetrics::Collect() {
  const ProcessUsage usage = ReadProcessUsage();
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  families.insert(
      families.end(),
      {Reading("exparse_memory_in_use_bytes", "The part of the memory budget that requests hold.",
               MetricType::Gauge, budget_.in_flight()),
       Reading("exparse_memory_in_configs_bytes", "The part of it that compiled configs hold.",
               MetricType::Gauge, budget_.held_by_configs()),
       Reading("exparse_log_lines_dropped_total",
               "Log lines lost because standard error was blocked.", MetricType::Counter,
               DroppedLogLines()),
       Reading("process_cpu_seconds_total", "User and system CPU time.", MetricType::Counter,
               usage.cpu_seconds),
       Reading("process_resident_memory_bytes", "Resident memory.", MetricType::Gauge,
               usage.resident_bytes),
       Reading("process_open_fds", "Open file descriptors.", MetricType::Gauge, usage.open_files),
       Reading("process_threads", "Threads.", MetricType::Gauge, usage.threads)});
  prometheus::MetricFamily& errors = families.emplace_back(prometheus::MetricFamily{
      "exparse_caller_errors_total", "Failed batches.", MetricType::Counter, {}});
  for (const Callers::Caller& caller : callers.List()) {
    errors.metric.emplace_back().label = {{"caller", caller.label}};
    errors.metric.back().counter.value = static_cast<double>(caller.failed_batches);
  }
  return families;
}

}  // namespace exparse

// Metrics of the server as a whole. Thread-safe.

#ifndef EXPARSE_SERVICE_METRICS_SERVICE_METRICS_H_
#define EXPARSE_SERVICE_METRICS_SERVICE_METRICS_H_

#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "service/engine/memory_budget.h"
#include "service/metrics/callers.h"
#include "service/metrics/config_metrics.h"
#include "service/options.h"

namespace exparse {

enum class Method : uint8_t { kParse, kParseStream, kRegisterConfig, kGetConfig, kListConfigs };

// The `config` labels of batches that found no config. The first is for a request that was not read
// that far, or whose ID the server has forgotten. The second is for a name that it does not know.
inline constexpr char kWithoutConfigLabel[] = "_none";
inline constexpr char kUnknownConfigLabel[] = "_unknown";

// Of one kind of file in the config folder.
struct FileMetrics {
  prometheus::Counter& reloads;
  prometheus::Counter& failures;
  prometheus::Gauge& broken;
};

class ServiceMetrics {
  prometheus::Registry registry_;  // First, since the members below live in it.

 public:
  ServiceMetrics(const ServerOptions& options, const MemoryBudget& budget,
                 const std::string& grpc_version);

  void CountCall(Method method, absl::StatusCode code);
  void CountRefusal(const std::string& limit);

  std::vector<prometheus::MetricFamily> Collect();

  const ConfigMetrics without_config{kWithoutConfigLabel, nullptr};
  const ConfigMetrics unknown_config{kUnknownConfigLabel, nullptr};
  Callers callers;
  prometheus::Histogram& queue_seconds;
  prometheus::Histogram& batch_records;
  prometheus::Counter& grpc_batches;
  prometheus::Counter& shared_memory_batches;
  prometheus::Gauge& regions;
  prometheus::Gauge& region_bytes;
  prometheus::Counter& refused_regions;
  prometheus::Counter& entries;
  prometheus::Counter& general_entries;
  prometheus::Gauge& open_calls;
  prometheus::Counter& stalled_calls;
  prometheus::Counter& refused_connections;
  prometheus::Counter& cache_hits;
  prometheus::Counter& cache_misses;
  prometheus::Counter& cache_evictions;
  prometheus::Gauge& cache_bytes;
  prometheus::Counter& captured_records;
  prometheus::Counter& capture_losses;
  prometheus::Gauge& capture_bytes;
  FileMetrics config_files;
  FileMetrics baseline_files;

 private:
  const MemoryBudget& budget_;
  prometheus::Family<prometheus::Counter>& calls_;
  prometheus::Family<prometheus::Counter>& refusals_;
  // Looking a series up by its labels is too slow for the usual outcome.
  std::array<prometheus::Counter*, 5> ok_calls_{};
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_SERVICE_METRICS_H_

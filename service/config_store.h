// The compiled configs: the operator's, pinned by name, and clients', cached by ID.

#ifndef EXPARSE_SERVICE_CONFIG_STORE_H_
#define EXPARSE_SERVICE_CONFIG_STORE_H_

#include <chrono>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/plan.h"
#include "service/metrics/config_metrics.h"
#include "service/metrics/service_metrics.h"
#include "service/options.h"

namespace exparse {

// Immutable. A batch holds one to its end, whatever the store does meanwhile.
struct StoredConfig {
  std::shared_ptr<const Plan> plan;
  std::string name;  // Empty for a client's config.
  ConfigMetrics metrics;
};

// Thread-safe.
class ConfigStore {
 public:
  using Handle = std::shared_ptr<const StoredConfig>;
  using Clock = std::chrono::steady_clock;

  // The metric label of the client configs that are past the caps.
  static constexpr char kOverflowLabel[] = "_other";

  ConfigStore(const ServerOptions& options, ServiceMetrics& metrics);

  // Fails with REASON_UNKNOWN_CONFIG.
  absl::StatusOr<Handle> Find(const std::string& id_or_name);

  // Checks, compiles and caches a client's serialized v1::Config.
  absl::StatusOr<Handle> Register(std::string_view serialized);

  // A name may not look like an ID or like kOverflowLabel.
  static absl::Status CheckName(const std::string& name);
  // Adds or replaces a named config; a null `plan` removes it.
  void SetNamed(const std::string& name, std::shared_ptr<const Plan> plan);

  // Drops the client configs last used before `cutoff`, which frees their labels.
  void EvictIdle(Clock::time_point cutoff);

  std::vector<Handle> List() const;
  // One for each metric label.
  std::vector<ConfigSnapshot> Snapshots() const;

 private:
  struct Cached {
    Handle config;
    size_t bytes;
    size_t series;
    bool labelled;
    Clock::time_point last_used;
  };

  absl::StatusOr<v1::Config> Admit(std::string_view serialized) const;
  Handle Lookup(const std::string& id_or_name);
  void TryToLabel(Cached& cached);
  void EvictOldest();

  const ServerOptions& options_;
  ServiceMetrics& metrics_;
  const ConfigMetrics overflow_{kOverflowLabel, nullptr};
  // Compiling takes far more memory than a config's bytes, so one runs at a time.
  std::mutex compile_mutex_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::map<std::string, Handle> named_;
  absl::flat_hash_map<std::string, Handle> named_by_id_;
  std::list<Cached> cached_;  // Most recently used first.
  absl::flat_hash_map<std::string, std::list<Cached>::iterator> cached_by_id_;
  size_t cached_bytes_ = 0;
  std::set<std::string> labels_;
  size_t feature_series_ = 0;
  bool overflowed_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIG_STORE_H_

// The compiled configs: the operator's, pinned by name, and clients', cached by ID.

#ifndef EXPARSE_SERVICE_CONFIGS_CONFIG_STORE_H_
#define EXPARSE_SERVICE_CONFIGS_CONFIG_STORE_H_

#include <chrono>
#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/base/mutex.h"
#include "core/compile/compiler.h"
#include "service/configs/serialized_configs.h"
#include "service/drift/drift_watch.h"
#include "service/engine/memory_budget.h"
#include "service/metrics/config_metrics.h"
#include "service/metrics/service_metrics.h"
#include "service/options.h"

namespace exparse {

// Immutable. A batch holds one to its end, whatever the store does meanwhile.
struct StoredConfig {
  std::shared_ptr<const Plan> plan;
  std::string name;  // Empty for a client's config.
  ConfigMetrics metrics;
  std::shared_ptr<const Reservation> memory;
  std::shared_ptr<DriftWatch> drift = nullptr;  // Null if it has no baseline.

  // The ID as anyone may see it. Whoever knows a client's whole ID can read its vocabularies, so
  // only the first 12 digits of that are shown.
  std::string ShownId() const;
};

// Thread-safe.
class ConfigStore {
 public:
  using Handle = std::shared_ptr<const StoredConfig>;
  using Clock = std::chrono::steady_clock;

  // The metric label of the client configs that are past the caps.
  static constexpr char kOverflowLabel[] = "_other";

  ConfigStore(const ServerOptions& options, MemoryBudget& budget, ServiceMetrics& metrics);

  // Fails with REASON_UNKNOWN_CONFIG.
  absl::StatusOr<Handle> Find(const std::string& id_or_name);

  // Checks, compiles and caches a client's serialized v1::Config. All the memory for that is taken
  // from the meter's allowance first.
  absl::StatusOr<Handle> Register(std::string_view serialized, Meter& meter);

  // What the store holds for a config, beside its plan.
  static size_t BytesBesidePlan(size_t features);

  // A name may not look like an ID or like kOverflowLabel.
  static absl::Status CheckName(const std::string& name);
  // Adds or replaces a named config; a null `plan` removes it. For one thread at a time.
  // `comparison` is of the plan with its baseline, if it has one.
  void SetNamed(const std::string& name, std::shared_ptr<const Plan> plan,
                std::shared_ptr<const Comparison> comparison = nullptr);

  // Drops the client configs last used before `cutoff`, which frees their labels.
  void EvictIdle(Clock::time_point cutoff);

  // See DriftWatch::Advance and ConfigMetrics::Review.
  void AdvanceDrift(Clock::time_point now) const;
  void ReviewMetrics(Clock::time_point now) const;

  std::vector<Handle> List() const;
  // One for each metric label, or for just that `label`. Nothing if memory is refused.
  std::optional<std::vector<ConfigSnapshot>> Snapshots(Allowance& allowance,
                                                       const std::string* label = nullptr) const;

 private:
  struct Cached {
    Handle config;
    size_t bytes;
    size_t series;
    bool labelled;
    Clock::time_point last_used;
  };

  bool MightBeNamed(const DecodedSize& size) const;
  Handle Lookup(const std::string& id_or_name);
  Handle Insert(std::shared_ptr<const Plan> plan, size_t bytes);
  void TryToLabel(Cached& cached) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Freeing a large plan takes time, so the caller does that outside the lock.
  void EvictOldest(std::list<Cached>& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ServerOptions& options_;
  MemoryBudget& budget_;
  ServiceMetrics& metrics_;
  SerializedConfigs serialized_configs_;
  const ConfigMetrics overflow_{kOverflowLabel, nullptr};

  mutable Mutex mutex_;
  std::map<std::string, Handle> named_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Handle> named_by_id_ ABSL_GUARDED_BY(mutex_);
  std::list<Cached> cached_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
  absl::flat_hash_map<std::string, std::list<Cached>::iterator> cached_by_id_
      ABSL_GUARDED_BY(mutex_);
  size_t cached_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<std::string> labels_ ABSL_GUARDED_BY(mutex_);
  size_t feature_series_ ABSL_GUARDED_BY(mutex_) = 0;
  bool overflowed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_CONFIG_STORE_H_

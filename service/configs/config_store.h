// The compiled configs: the operator's, pinned by name, and clients', cached by ID.

#ifndef EXPARSE_SERVICE_CONFIGS_CONFIG_STORE_H_
#define EXPARSE_SERVICE_CONFIGS_CONFIG_STORE_H_

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/base/mutex.h"
#include "core/compile/compiler.h"
#include "service/configs/named_configs.h"
#include "service/configs/serialized_configs.h"
#include "service/engine/memory_budget.h"
#include "service/metrics/config_metrics.h"
#include "service/metrics/service_metrics.h"
#include "service/options.h"

namespace exparse {

// Thread-safe.
class ConfigStore {
 public:
  using Handle = StoredConfig::Handle;
  using Clock = std::chrono::steady_clock;

  // The metric label of the client configs that are past the caps.
  static constexpr char kOverflowLabel[] = "_other";

  ConfigStore(const ServerOptions& options, MemoryBudget& budget, ServiceMetrics& metrics);

  // `reference` is a name, an ID or NAME@ID. Fails with REASON_UNKNOWN_CONFIG.
  absl::StatusOr<Handle> Find(const std::string& reference);
  // Where to count a call that failed before it had its config.
  ConfigMetrics MetricsFor(const std::string& reference);

  // Checks, compiles and caches a client's serialized v1::Config. All the memory for that is taken
  // from the meter's allowance first.
  absl::StatusOr<Handle> Register(std::string_view serialized, Meter& meter);

  // What the store holds for a config, beside its plan.
  static size_t BytesBesidePlan(size_t features);

  // A name may not look like an ID, or like a label of the server's own.
  static absl::Status CheckName(const std::string& name);
  // Adds or replaces a named config; a null `plan` removes it. For one thread at a time.
  // `comparison` is of the plan with its baseline, if it has one.
  void SetNamed(const std::string& name, std::shared_ptr<const Plan> plan,
                std::shared_ptr<const Comparison> comparison = nullptr);

  // Drops the client configs and the replaced versions that were last used before `cutoff`.
  void EvictIdle(Clock::time_point cutoff);
  // Drops replaced versions, if the budget then has room for a config that takes `bytes` to load.
  void MakeRoomFor(size_t bytes);
  // For when a request is refused memory. It drops the replaced versions that are not in use.
  void MakeRoomForRequests();

  // See DriftWatch::Advance and ConfigMetrics::Review.
  void AdvanceDrift(Clock::time_point now) const;
  void ReviewMetrics(Clock::time_point now) const;

  // Replaced versions are not listed.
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
  Handle Lookup(const std::string& reference);
  Handle LookupAndCount(const std::string& reference);
  absl::Status Unknown(const std::string& reference) const;
  Handle Insert(std::shared_ptr<const Plan> plan, size_t bytes,
                std::shared_ptr<const Reservation> memory);
  // Drops the idlest replaced versions that were last used before `cutoff`, while needed() is true.
  void DropReplaced(Clock::time_point cutoff, const char* cause,
                    absl::FunctionRef<bool(const NamedConfigs&)> needed);
  // An ID that several names share is cached at no cost of its own, so it goes when any of them
  // does.
  void EvictUnshared(const NamedConfigs::Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<NamedConfigs::Version> Versions() const;
  void TryToLabel(Cached& cached) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Freeing a large plan takes time, so the caller does that outside the lock.
  void EvictOldest(std::list<Cached>& evicted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ServerOptions& options_;
  MemoryBudget& budget_;
  ServiceMetrics& metrics_;
  SerializedConfigs serialized_configs_;
  const ConfigMetrics overflow_{kOverflowLabel, nullptr};

  mutable Mutex mutex_;
  NamedConfigs named_ ABSL_GUARDED_BY(mutex_);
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

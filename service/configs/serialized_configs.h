// Knows a config that clients send again and again by its bytes.

#ifndef EXPARSE_SERVICE_CONFIGS_SERIALIZED_CONFIGS_H_
#define EXPARSE_SERVICE_CONFIGS_SERIALIZED_CONFIGS_H_

#include <chrono>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "core/base/mutex.h"
#include "service/engine/memory_budget.h"

namespace exparse {

// Maps a config's bytes, as one client serializes them, to its ID. A lookup takes a fast hash and a
// comparison, where computing the ID takes decoding, checking and SHA-256. Thread-safe.
class SerializedConfigs {
 public:
  using Clock = std::chrono::steady_clock;

  // It holds up to `limit` bytes, and forgets the least recently used.
  SerializedConfigs(size_t limit, MemoryBudget& budget) : limit_(limit), budget_(budget) {}

  std::optional<std::string> IdOf(std::string_view serialized);
  void Add(std::string_view serialized, const std::string& id);
  // Forgets those last used before `cutoff`.
  void ForgetIdle(Clock::time_point cutoff);

 private:
  struct SerializedConfig {
    std::string serialized;
    std::string id;
    Reservation memory;
  };
  struct Entry {
    size_t hash;
    // It is shared, so that it can be compared outside the lock.
    std::shared_ptr<const SerializedConfig> serialized_config;
    Clock::time_point last_used;
  };

  void ForgetOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t limit_;
  MemoryBudget& budget_;
  Mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
  absl::flat_hash_map<size_t, std::list<Entry>::iterator> by_hash_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_SERIALIZED_CONFIGS_H_

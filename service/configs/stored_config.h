// A compiled config, with all that the server keeps beside it.

#ifndef EXPARSE_SERVICE_CONFIGS_STORED_CONFIG_H_
#define EXPARSE_SERVICE_CONFIGS_STORED_CONFIG_H_

#include <cstddef>
#include <memory>
#include <string>

#include "service/configs/config_reference.h"
#include "service/drift/drift_watch.h"
#include "service/engine/memory_budget.h"
#include "service/metrics/config_metrics.h"

namespace exparse {

// Immutable. A batch holds one to its end, whatever the store does meanwhile.
struct StoredConfig {
  using Handle = std::shared_ptr<const StoredConfig>;

  std::shared_ptr<const Plan> plan;
  std::string name;  // Empty for a client's config.
  ConfigMetrics metrics;
  std::shared_ptr<const Reservation> memory;
  std::shared_ptr<DriftWatch> drift = nullptr;  // Null if it has no baseline.

  // The ID as anyone may see it. Whoever knows a client's whole ID can read its vocabularies, so
  // only the first 12 digits of that are shown.
  std::string ShownId() const {
    return plan->id().substr(0, name.empty() ? kShortIdDigits : kIdDigits);
  }
  size_t bytes() const { return memory->bytes() + (drift ? drift->bytes() : 0); }
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_STORED_CONFIG_H_

// What the server's handlers share. Every member is thread-safe.

#ifndef EXPARSE_SERVICE_SERVER_STATE_H_
#define EXPARSE_SERVICE_SERVER_STATE_H_

#include <atomic>
#include <utility>

#include "service/config_store.h"
#include "service/memory_budget.h"
#include "service/metrics/recent_errors.h"
#include "service/metrics/service_metrics.h"
#include "service/options.h"

namespace exparse {

struct ServerState {
  explicit ServerState(ServerOptions resolved) : options(std::move(resolved)) {}

  const ServerOptions options;
  MemoryBudget budget{options.memory_budget};
  ServiceMetrics metrics{options, budget};
  ConfigStore configs{options, metrics};
  RecentErrors errors;
  std::atomic<bool> ready = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SERVER_STATE_H_

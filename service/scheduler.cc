#include "service/scheduler.h"

#include <utility>

namespace exparse {

Scheduler::Scheduler(ServerState& state) : pool_(state.options.threads) {
  for (size_t i = 0; i < pool_.threads(); ++i)
    idle_.push_back(std::make_unique<BatchHandler>(state, pool_));
}

bool Scheduler::busy() {
  const std::lock_guard lock(mutex_);
  return idle_.size() < pool_.threads();
}

void Scheduler::Submit(Job job) {
  std::unique_lock lock(mutex_);
  queue_.push_back(std::move(job));
  if (idle_.empty()) return;
  std::unique_ptr<BatchHandler> handler = std::move(idle_.back());  // The last used is the warmest.
  idle_.pop_back();
  while (!queue_.empty()) {
    const Job next = std::move(queue_.front());
    queue_.pop_front();
    const size_t max_threads = idle_.size() + 1;
    lock.unlock();
    next(*handler, max_threads);
    lock.lock();
  }
  idle_.push_back(std::move(handler));
}

}  // namespace exparse

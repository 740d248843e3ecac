// Decides which thread parses a batch, and when.

#ifndef EXPARSE_SERVICE_SCHEDULER_H_
#define EXPARSE_SERVICE_SCHEDULER_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/thread_pool.h"
#include "service/batch_handler.h"

namespace exparse {

// A batch is parsed on the thread that received it, which saves a hop, unless
// options.threads batches are being parsed already. Thread-safe.
class Scheduler {
 public:
  // `max_threads` is the caller's thread and those that are idle.
  using Job = std::function<void(BatchHandler& handler, size_t max_threads)>;

  explicit Scheduler(ServerState& state);

  // Runs `job` and then any that queue up meanwhile, or queues it and returns.
  void Submit(Job job);

  // True while any job is running.
  bool busy();

 private:
  ThreadPool pool_;
  std::mutex mutex_;  // Guards the rest.
  std::vector<std::unique_ptr<BatchHandler>> idle_;
  std::deque<Job> queue_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SCHEDULER_H_

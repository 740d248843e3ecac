// One run of a task: its only way to memory, and to the engine's parsers.

#ifndef EXPARSE_SERVICE_ENGINE_WORK_H_
#define EXPARSE_SERVICE_ENGINE_WORK_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>

#include "absl/status/status.h"
#include "core/base/allowance.h"
#include "core/base/mutex.h"
#include "core/parser.h"
#include "service/engine/memory_budget.h"

namespace exparse {

// A result that is independent of the run that made it, with its share of the budget.
struct ParsedBatch {
  Reservation memory;
  Result result;
  std::chrono::steady_clock::duration parse_time{};
};

// Use it on the task's own thread.
class Work {
 public:
  // `memory` may already hold some for it, and may grow to `limit`. `check_in` is called after each
  // slice of work, from any thread, and false stops the run.
  Work(Reservation& memory, size_t limit, Parser& parser, size_t threads,
       std::function<bool(Work&)> check_in);

  // For what the task does around a parse. When either refuses, return WhyStopped(allowance()).
  Meter& meter() { return meter_; }
  Allowance& allowance() { return allowance_; }

  // Of the options, it sets the threads, the memory and the cancellation itself. If a record fails
  // the batch, `parsed.result.refusals` tells of it.
  absl::Status Parse(const Plan& plan, const RecordBatch& records, ParseOptions options,
                     ParsedBatch& parsed);

  // All that was taken is given back when the run ends. This keeps `bytes` of it for longer.
  void Keep(size_t bytes, Reservation& keeper);
  // This gives some back early.
  void GiveBack(size_t bytes);

  // What is taken now.
  size_t bytes() const { return bytes_; }
  // What would have been, had the refused allocation been allowed.
  size_t wanted() const { return wanted_; }
  // True if `check_in` stopped the run.
  bool interrupted() const { return interrupted_; }

 private:
  bool Take(size_t bytes);

  const size_t limit_;
  Parser& parser_;
  const size_t threads_;
  const std::function<bool(Work&)> check_in_;
  const Allowance::Gate gate_ = [this](size_t bytes) { return Take(bytes); };
  const Allowance::Poll poll_ = [this] {
    if (!check_in_(*this)) interrupted_ = true;
    return interrupted_.load();
  };
  Allowance allowance_{SIZE_MAX, &gate_, &poll_};
  Meter meter_{allowance_};
  std::atomic<bool> interrupted_ = false;

  // A parse takes memory from several threads. These two change only under the mutex.
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> wanted_ = 0;
  Mutex mutex_;
  Reservation& memory_ ABSL_GUARDED_BY(mutex_);
  size_t kept_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ENGINE_WORK_H_

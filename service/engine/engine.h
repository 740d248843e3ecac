// Runs requests within the limits on time and memory. It knows no transport. Start reading here.

#ifndef EXPARSE_SERVICE_ENGINE_ENGINE_H_
#define EXPARSE_SERVICE_ENGINE_ENGINE_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "core/base/mutex.h"
#include "core/parser.h"
#include "service/engine/memory_budget.h"
#include "service/engine/scheduler.h"
#include "service/engine/work.h"

namespace exparse {

// What a request allows the engine.
struct Terms {
  using Clock = Scheduler::Clock;

  size_t request_bytes = 0;  // Held by the caller until the task is done, and charged for as long.
  Clock::time_point deadline = Clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;  // Optional. It lasts until the task is done.
  // A stream's batch waits longer for memory. A unary call is better retried, perhaps elsewhere.
  bool patient = false;
  bool alone = false;  // See Scheduler::Job.
};

// A task gets memory only through its Work, and checks in with it after each slice of what it does.
// So no task can outstay its deadline or outgrow the budget, and none holds memory while it waits
// for more: one that is refused stops, gives back what it has, and runs again when that much is
// free. Thread-safe.
class Engine {
 public:
  using Clock = Scheduler::Clock;

  struct Task {
    Terms terms;
    // May run more than once, so it must have no effect unless it succeeds or fails for good.
    std::function<absl::Status(Work&)> run;
    // Called once, and never inside Submit. `waited` is the time before the last run.
    std::function<void(absl::Status, Clock::duration waited)> done;
  };

  Engine(MemoryBudget& budget, size_t threads);
  // Every task must be done, and every source have ended.
  ~Engine();

  MemoryBudget& budget() const { return budget_; }

  void Submit(Task task);
  // A front's events are served by the engine's threads.
  void AddSource(Scheduler::Source source) { scheduler_->AddSource(std::move(source)); }

  // Call it at least every 50 ms. Ends the tasks that expired while they waited.
  void Sweep(Clock::time_point now);

  // True while any task is waiting for memory.
  bool short_of_memory() const { return waiting_count_ > 0; }
  // False if a task has stopped checking in, or if Sweep is no longer called.
  bool making_progress(Clock::time_point now) const;

  // Holds large tasks still until then, while memory that the budget cannot see is being freed.
  void Brake(Clock::time_point until) { brake_until_ = until; }

 private:
  struct Pending {
    Task task;
    Clock::time_point submitted;
    Reservation request;
    Reservation memory;  // For its next run.
    bool small;
    // Once it has been refused memory: how much to have at hand before it runs again, and when it
    // gives up.
    size_t wanted = 0;
    Clock::time_point patient_until = {};
    absl::Status verdict = {};  // If it fails, the task ends with it instead of running.
  };
  using Handle = std::shared_ptr<Pending>;

  static absl::Status Expiry(const Terms& terms, Clock::time_point now);
  void Schedule(Handle pending);
  void Run(const Handle& pending, Scheduler::CpuSlot& slot);
  bool CheckIn(Pending& pending, Scheduler::CpuSlot& slot, Work& work);
  void AwaitMemory(Handle pending);
  void AdmitWaiting();
  void AdmitWaitingSoon();
  std::unique_ptr<Parser> TakeParser();

  MemoryBudget& budget_;
  ThreadPool pool_;
  std::atomic<size_t> waiting_count_ = 0;
  std::atomic<bool> large_are_waiting_ = false;
  std::atomic<bool> admitting_soon_ = false;
  std::atomic<Clock::time_point> brake_until_{};
  std::atomic<Clock::time_point> last_sweep_ = Clock::now();

  Mutex parsers_mutex_;
  std::vector<std::unique_ptr<Parser>> idle_parsers_ ABSL_GUARDED_BY(parsers_mutex_);
  Mutex mutex_;
  std::list<Handle> waiting_ ABSL_GUARDED_BY(mutex_);  // For memory. Oldest first.

  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ENGINE_ENGINE_H_

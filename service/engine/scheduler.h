// Decides what each of the threads does next.

#ifndef EXPARSE_SERVICE_ENGINE_SCHEDULER_H_
#define EXPARSE_SERVICE_ENGINE_SCHEDULER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <thread>
#include <vector>

#include "core/base/mutex.h"

namespace exparse {

// A thread runs a job if there is one and a CPU slot is free, or else waits on a source of events,
// or else sleeps. There is a thread for each CPU slot and each source, so sources are served
// whatever the jobs do. The thread that receives a request goes on to run its job, which saves a
// hop and keeps its bytes in cache, and a sleeping thread takes over the source. Thread-safe.
class Scheduler {
 public:
  using Clock = std::chrono::steady_clock;
  class CpuSlot;

  struct Job {
    std::function<void(CpuSlot&)> run;
    // Goes before other jobs, and may borrow the CPU slot of one that has run for long.
    bool small = false;
    // Its caller is the only one, so nothing is likely to arrive while it runs. Waking a thread for
    // the source, which can cost as much as a short job, is then put off for a millisecond.
    bool alone = false;
    // If this says true of a job in the queue, Sweep makes it a small one, so that it ends soon.
    std::function<bool()> expired = {};
  };

  // Waits for one event and handles it, briefly. False once there will be no more.
  using Source = std::function<bool()>;

  // At most `slots` jobs run at once. A CPU slot is the right to keep one CPU busy.
  explicit Scheduler(size_t slots);
  // Every source must have ended, or be about to. Runs the jobs that remain.
  ~Scheduler();

  void AddSource(Source source);
  // Never runs the job inside the call.
  void Submit(Job job);

  // Call it several times a second.
  void Sweep(Clock::time_point now);
  // As of the last sweep, the longest that a running job has gone without a checkpoint.
  Clock::duration longest_stall() const { return longest_stall_; }

 private:
  struct Worker {
    std::thread thread;
    // Changes as its job goes on, and is zero while it has none.
    std::atomic<uint64_t> progress = 0;
    uint64_t jobs = 0;  // For its own thread.
    // For Sweep.
    uint64_t progress_seen = 0;
    Clock::time_point seen_since;
  };
  struct Watched {
    Source source;
    bool attended = false;
  };

  void AddWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work(Worker& worker);
  void RunNext(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Attend(std::list<Watched>::iterator watched) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanRun() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::list<Watched>::iterator Unattended() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Wakes a thread if there is anything for one to do.
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Yield(Worker& worker);

  const size_t slots_;
  std::atomic<Clock::duration> longest_stall_{};

  Mutex mutex_;
  CondVar wake_;
  std::deque<Worker> workers_ ABSL_GUARDED_BY(mutex_);
  std::list<Watched> sources_ ABSL_GUARDED_BY(mutex_);
  std::deque<Job> small_ ABSL_GUARDED_BY(mutex_);
  std::deque<Job> large_ ABSL_GUARDED_BY(mutex_);
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t small_in_a_row_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

// A job's right to run.
class Scheduler::CpuSlot {
 public:
  // How many threads the job may keep busy: its own, and one for each CPU slot that was free.
  size_t threads() const { return threads_; }

  // Call it after each slice of work, from any thread that works on the job. On the job's own
  // thread it may run small jobs before it returns. False means that this CPU slot is a borrowed
  // one and is used up: the job must stop, and may submit itself again as a large one.
  [[nodiscard]] bool Checkpoint(Clock::time_point now);

 private:
  friend class Scheduler;

  CpuSlot(Scheduler& scheduler, Worker& worker, size_t threads, bool borrowed);

  Scheduler& scheduler_;
  Worker& worker_;
  const size_t threads_;
  const bool borrowed_;
  const std::thread::id owner_ = std::this_thread::get_id();
  size_t checkpoints_ = 0;
  Clock::time_point next_yield_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ENGINE_SCHEDULER_H_

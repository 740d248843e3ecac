#include "service/engine/scheduler.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace exparse {
namespace {

// A job runs this long before it yields, and then small jobs run for as long before it resumes.
constexpr std::chrono::milliseconds kQuantum(1);
// The slices of work in a borrowed CPU slot: a few milliseconds, but the same on a busy machine.
constexpr size_t kBorrowedCheckpoints = 32;
// After this many small jobs a large one gets the next CPU slot, so that it cannot be starved.
constexpr size_t kMostSmallInARow = 8;

// The scheduler whose source this thread is serving. It will look for a job next.
thread_local const Scheduler* attending = nullptr;

Scheduler::Job TakeFirst(std::deque<Scheduler::Job>& queue) {
  Scheduler::Job job = std::move(queue.front());
  queue.pop_front();
  return job;
}

}  // namespace

Scheduler::Scheduler(size_t slots) : slots_(slots) {
  const MutexLock lock(mutex_);
  for (size_t i = 0; i < slots; ++i) AddWorker();
}

Scheduler::~Scheduler() {
  std::vector<std::thread> threads;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    wake_.NotifyAll();
    for (Worker& worker : workers_) threads.push_back(std::move(worker.thread));
  }
  for (std::thread& thread : threads) thread.join();
}

void Scheduler::AddWorker() {
  Worker& worker = workers_.emplace_back();
  worker.thread = std::thread([this, &worker] { Work(worker); });
}

void Scheduler::AddSource(Source source) {
  const MutexLock lock(mutex_);
  sources_.push_back({std::move(source)});
  AddWorker();
}

void Scheduler::Submit(Job job) {
  const MutexLock lock(mutex_);
  (job.small ? small_ : large_).push_back(std::move(job));
  if (attending != this && CanRun()) wake_.NotifyOne();
}

bool Scheduler::CanRun() const { return running_ < slots_ && !(small_.empty() && large_.empty()); }

std::list<Scheduler::Watched>::iterator Scheduler::Unattended() {
  return std::ranges::find(sources_, false, &Watched::attended);
}

void Scheduler::Wake() {
  if (CanRun() || Unattended() != sources_.end()) wake_.NotifyOne();
}

void Scheduler::Work(Worker& worker) {
  const MutexLock lock(mutex_);
  while (true) {
    if (CanRun()) {
      RunNext(worker);
    } else if (const auto watched = Unattended(); watched != sources_.end()) {
      Attend(watched);
    } else if (stopping_) {
      return;  // Whatever is running or attending will see to the rest.
    } else {
      wake_.Wait(mutex_);
    }
  }
}

void Scheduler::RunNext(Worker& worker) {
  const bool large = !large_.empty() && (small_.empty() || small_in_a_row_ >= kMostSmallInARow);
  small_in_a_row_ = large ? 0 : small_in_a_row_ + 1;
  Job job = TakeFirst(large ? large_ : small_);
  ++running_;
  if (!job.alone || CanRun()) Wake();
  CpuSlot slot(*this, worker, CanRun() ? 1 : 1 + slots_ - running_, /*borrowed=*/false);
  mutex_.unlock();
  constexpr int kCheckpointBits = 32;
  worker.progress = ++worker.jobs << kCheckpointBits;
  std::exchange(job, {}).run(slot);
  worker.progress = 0;
  mutex_.lock();
  --running_;
}

void Scheduler::Attend(std::list<Watched>::iterator watched) {
  watched->attended = true;
  Wake();
  mutex_.unlock();
  attending = this;
  const bool more = watched->source();
  attending = nullptr;
  mutex_.lock();
  watched->attended = false;
  // It goes to the back, so that a source that always has events cannot keep the others waiting.
  sources_.splice(sources_.end(), sources_, watched);
  if (!more) sources_.erase(watched);
}

void Scheduler::Yield(Worker& worker) {
  const Clock::time_point until = Clock::now() + kQuantum;
  const MutexLock lock(mutex_);
  Wake();
  while (!small_.empty() && running_ == slots_) {
    Job job = TakeFirst(small_);
    mutex_.unlock();
    CpuSlot slot(*this, worker, 1, /*borrowed=*/true);
    std::exchange(job, {}).run(slot);
    mutex_.lock();
    if (Clock::now() >= until) break;
  }
}

void Scheduler::Sweep(Clock::time_point now) {
  const MutexLock lock(mutex_);
  const auto expired = std::stable_partition(
      large_.begin(), large_.end(), [](const Job& job) { return !job.expired || !job.expired(); });
  std::move(expired, large_.end(), std::back_inserter(small_));
  large_.erase(expired, large_.end());

  Clock::duration longest{};
  for (Worker& worker : workers_) {
    const uint64_t progress = worker.progress;
    if (std::exchange(worker.progress_seen, progress) != progress || progress == 0)
      worker.seen_since = now;
    longest = std::max(longest, now - worker.seen_since);
  }
  longest_stall_ = longest;
  if (longest > Clock::duration::zero()) Wake();  // That job has not yielded.
}

Scheduler::CpuSlot::CpuSlot(Scheduler& scheduler, Worker& worker, size_t threads, bool borrowed)
    : scheduler_(scheduler),
      worker_(worker),
      threads_(threads),
      borrowed_(borrowed),
      next_yield_(Clock::now() + kQuantum) {}

bool Scheduler::CpuSlot::Checkpoint(Clock::time_point now) {
  worker_.progress.fetch_add(1, std::memory_order_relaxed);
  if (std::this_thread::get_id() != owner_) return true;
  if (borrowed_) return ++checkpoints_ <= kBorrowedCheckpoints;
  if (now >= next_yield_) {
    scheduler_.Yield(worker_);
    next_yield_ = Clock::now() + kQuantum;
  }
  return true;
}

}  // namespace exparse

#include "core/thread_pool.h"

#include <chrono>

namespace exparse {
namespace {

// Waking a sleeping thread takes about this long. A parse runs two jobs back to
// back, so it pays to stay awake between them.
constexpr std::chrono::microseconds kSpinTime(60);

template <typename Condition>
void SpinUntil(Condition done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

}  // namespace

// The caller takes tasks from the front and helpers from the back, so that in
// consecutive jobs a task tends to run where its data is cached.
struct ThreadPool::Job {
  absl::FunctionRef<void(size_t)> task;
  size_t front;  // This and the next two are guarded by the pool's mutex.
  size_t back;
  size_t vacancies;
  std::atomic<size_t> helpers = 0;  // Changes only under the mutex.
};

ThreadPool::ThreadPool(size_t threads) {
  for (size_t i = 1; i < threads; ++i) helpers_.emplace_back([this] { Help(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::Run(size_t count, size_t max_threads, absl::FunctionRef<void(size_t)> task) {
  Job job{task, 0, count, max_threads - 1};
  std::unique_lock lock(mutex_);
  jobs_.push_back(&job);
  ++jobs_posted_;
  for (size_t i = 0; i < job.vacancies; ++i) posted_.notify_one();
  while (job.front < job.back) {
    const size_t index = job.front++;
    lock.unlock();
    task(index);
    lock.lock();
  }
  std::erase(jobs_, &job);
  lock.unlock();
  SpinUntil([&] { return job.helpers == 0; });
  lock.lock();
  left_.wait(lock, [&] { return job.helpers == 0; });
}

ThreadPool::Job* ThreadPool::OpenJob() const {
  for (Job* job : jobs_) {
    if (job->vacancies > 0 && job->front < job->back) return job;
  }
  return nullptr;
}

void ThreadPool::Help() {
  std::unique_lock lock(mutex_);
  while (true) {
    Job* job = nullptr;
    posted_.wait(lock, [&] { return (job = OpenJob()) != nullptr || stopping_; });
    if (job == nullptr) return;
    --job->vacancies;
    ++job->helpers;
    const size_t seen = jobs_posted_;
    while (job->front < job->back) {
      const size_t index = --job->back;
      lock.unlock();
      job->task(index);
      lock.lock();
    }
    --job->helpers;
    left_.notify_all();
    if (OpenJob() != nullptr) continue;
    lock.unlock();
    SpinUntil([&] { return jobs_posted_ != seen; });
    lock.lock();
  }
}

}  // namespace exparse

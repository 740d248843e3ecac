#include "core/thread_pool.h"

#include <atomic>
#include <chrono>

#include <algorithm>
#include <new>
#include "core/base/mutex.h"
#include "core/base/threads.h"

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

// Where callers post jobs for the helpers.
class ThreadPool::Board {
 public:
  void Run(size_t count, size_t max_threads, absl::FunctionRef<void(size_t)> task);
  void Help();
  void Stop() {
    const MutexLock lock(mutex_);
    stopping_ = true;
    posted_.NotifyAll();
  }

 private:
  // The caller takes tasks from the front and helpers from the back, so that in
  // consecutive jobs a task tends to run where its data is cached.
  struct Job {
    absl::FunctionRef<void(size_t)> task;
    size_t front;  // This and the next two are guarded by the mutex.
    size_t back;
    size_t vacancies;
    std::atomic<size_t> helpers = 0;  // Changes only under the mutex.
  };

  Job* OpenJob() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  CondVar posted_;
  CondVar left_;
  std::vector<Job*> jobs_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<size_t> jobs_posted_ = 0;
};

ThreadPool::ThreadPool(size_t threads)
    : board_(std::make_unique<Board>()),
      helpers_(StartThreads(std::max<size_t>(threads, 1) - 1, [this] { board_->Help(); })) {}

ThreadPool::~ThreadPool() {
  board_->Stop();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::Run(size_t count, size_t max_threads, absl::FunctionRef<void(size_t)> task) {
  if (count == 0) return;
  std::atomic<bool> out_of_memory = false;
  board_->Run(count, max_threads, [&](size_t index) {
    try {
      task(index);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  });
  if (out_of_memory) throw std::bad_alloc();
}

void ThreadPool::Board::Run(size_t count, size_t max_threads,
                            absl::FunctionRef<void(size_t)> task) {
  Job job{task, 0, count, max_threads - 1};
  const MutexLock lock(mutex_);
  jobs_.push_back(&job);
  ++jobs_posted_;
  for (size_t i = 0; i < job.vacancies; ++i) posted_.NotifyOne();
  while (job.front < job.back) {
    const size_t index = job.front++;
    mutex_.unlock();
    task(index);
    mutex_.lock();
  }
  std::erase(jobs_, &job);
  mutex_.unlock();
  SpinUntil([&] { return job.helpers == 0; });
  mutex_.lock();
  while (job.helpers > 0) left_.Wait(mutex_);
}

ThreadPool::Board::Job* ThreadPool::Board::OpenJob() const {
  for (Job* job : jobs_) {
    if (job->vacancies > 0 && job->front < job->back) return job;
  }
  return nullptr;
}

void ThreadPool::Board::Help() {
  const MutexLock lock(mutex_);
  while (true) {
    Job* job = nullptr;
    while ((job = OpenJob()) == nullptr && !stopping_) posted_.Wait(mutex_);
    if (job == nullptr) return;
    --job->vacancies;
    ++job->helpers;
    const size_t seen = jobs_posted_;
    while (job->front < job->back) {
      const size_t index = --job->back;
      mutex_.unlock();
      job->task(index);
      mutex_.lock();
    }
    --job->helpers;
    left_.NotifyAll();
    if (OpenJob() != nullptr) continue;
    mutex_.unlock();
    SpinUntil([&] { return jobs_posted_ != seen; });
    mutex_.lock();
  }
}

}  // namespace exparse

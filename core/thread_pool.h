// Helper threads that parsers share.

#ifndef EXPARSE_CORE_THREAD_POOL_H_
#define EXPARSE_CORE_THREAD_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace exparse {

// Thread-safe. Callers work too, so a busy pool delays nobody.
class ThreadPool {
 public:
  // Starts `threads` - 1 helpers; the caller of Run is the last thread.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t threads() const { return helpers_.size() + 1; }

  // Calls task(i) once for each i below `count`, on up to `max_threads` threads,
  // and returns when all have ended.
  void Run(size_t count, size_t max_threads, absl::FunctionRef<void(size_t)> task);

 private:
  struct Job;

  void Help();
  Job* OpenJob() const;

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  std::vector<Job*> jobs_;  // Guarded by mutex_.
  bool stopping_ = false;   // Guarded by mutex_.
  std::atomic<size_t> jobs_posted_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_THREAD_POOL_H_

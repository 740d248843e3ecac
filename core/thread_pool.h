// Helper threads that parsers share.

#ifndef EXPARSE_CORE_THREAD_POOL_H_
#define EXPARSE_CORE_THREAD_POOL_H_

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace exparse {

// Thread-safe. Callers work too, so a busy pool delays nobody.
class ThreadPool {
 public:
  // Starts `threads` - 1 helpers, or as many as the system allows. The caller of Run is the last
  // thread.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t threads() const { return helpers_.size() + 1; }

  // Calls task(i) once for each i below `count`, on up to `max_threads` threads,
  // and returns when all have ended. A task's std::bad_alloc is thrown again here.
  void Run(size_t count, size_t max_threads, absl::FunctionRef<void(size_t)> task);

 private:
  class Board;

  const std::unique_ptr<Board> board_;
  std::vector<std::thread> helpers_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_THREAD_POOL_H_

// The threads that wait on the completion queue.

#ifndef EXPARSE_SERVICE_POLLERS_H_
#define EXPARSE_SERVICE_POLLERS_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace exparse {

// gRPC passes the turn at the sockets from one waiting thread to the next at every
// event, and each pass is a wake-up. A lone stream with three waiting threads paid seven
// a batch. So only as many threads are awake as there is work for. Thread-safe.
class Pollers {
 public:
  // Each of `threads` threads calls `step` until it returns false. One is awake at first.
  void Start(size_t threads, const std::function<bool()>& step);

  // Each reason to have a thread awake is one unit of demand.
  void AddDemand();
  void RemoveDemand() { --demand_; }

  // Wakes a thread beyond the demand. It goes back to sleep after one step.
  void WakeSpare() { WakeUpTo(demand_ + 1); }

  // Wakes them all, and waits until each has had false from `step`.
  void Join();

 private:
  void WakeUpTo(size_t awake);
  void SleepIfSpare();

  std::vector<std::thread> threads_;
  size_t size_ = 0;
  std::atomic<size_t> demand_ = 0;
  std::atomic<size_t> awake_ = 0;  // Changes only under the mutex.
  std::mutex mutex_;
  std::condition_variable wake_;
  size_t wake_ups_ = 0;  // Not yet taken. Guarded by mutex_.
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_POLLERS_H_

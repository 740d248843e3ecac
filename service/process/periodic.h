// Work that may block, and so has a thread to itself.

#ifndef EXPARSE_SERVICE_PROCESS_PERIODIC_H_
#define EXPARSE_SERVICE_PROCESS_PERIODIC_H_

#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "core/base/mutex.h"

namespace exparse {

// Calls a function again and again, with a pause before each call, until it is destroyed.
class Periodic {
 public:
  Periodic(std::chrono::milliseconds pause, std::function<void()> work)
      : thread_([this, pause, work = std::move(work)] {
          while (Pause(pause)) work();
        }) {}

  ~Periodic() {
    {
      const MutexLock lock(mutex_);
      stopping_ = true;
    }
    stop_.NotifyAll();
    thread_.join();
  }

 private:
  bool Pause(std::chrono::milliseconds pause) {
    const auto until = std::chrono::steady_clock::now() + pause;
    const MutexLock lock(mutex_);
    while (!stopping_ && stop_.WaitUntil(mutex_, until)) {
    }
    return !stopping_;
  }

  Mutex mutex_;
  CondVar stop_;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_PROCESS_PERIODIC_H_

#include "service/pollers.h"

#include <algorithm>

namespace exparse {

void Pollers::Start(size_t threads, const std::function<bool()>& step) {
  awake_ = size_ = threads;
  for (size_t i = 0; i < threads; ++i) {
    threads_.emplace_back([this, step] {
      do {
        SleepIfSpare();
      } while (step());
    });
  }
}

void Pollers::AddDemand() { WakeUpTo(++demand_); }

void Pollers::WakeUpTo(size_t awake) {
  awake = std::min(awake, size_);
  if (awake_ >= awake) return;
  const std::lock_guard lock(mutex_);
  for (; awake_ < awake; ++awake_) {
    ++wake_ups_;
    wake_.notify_one();
  }
}

void Pollers::SleepIfSpare() {
  const auto spare = [&](size_t awake) { return awake > std::max<size_t>(demand_, 1); };
  if (!spare(awake_)) return;
  std::unique_lock lock(mutex_);
  // Count this thread out before looking again, so that new demand either is seen here
  // or sees one thread fewer.
  if (!spare(awake_--)) {
    ++awake_;
    return;
  }
  wake_.wait(lock, [&] { return wake_ups_ > 0; });
  --wake_ups_;
}

void Pollers::Join() {
  demand_ += size_;
  WakeUpTo(size_);
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace exparse

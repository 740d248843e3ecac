#include "core/base/allowance.h"

#include "core/error.h"

namespace exparse {

absl::Status OutOfMemory() {
  return OverloadError(kSystemMemory, "there is not enough memory: the system refused more");
}

absl::Status WhyStopped(const Allowance& allowance) {
  if (allowance.cancelled()) return absl::CancelledError("the work was cancelled");
  return allowance.system_refused() ? OutOfMemory()
                                    : OverloadError("reserve_memory", "too little memory is free");
}

bool Allowance::Take(size_t bytes) {
  if (cancelled() || bytes > limit_ ||
      taken_.fetch_add(bytes, std::memory_order_relaxed) > limit_ - bytes) {
    return false;
  }
  if (gate_ == nullptr || !*gate_ || (*gate_)(bytes)) return true;
  gate_refused_.store(true, std::memory_order_relaxed);
  return false;
}

bool Allowance::MayContinue() {
  if (cancelled()) return false;
  if (poll_ == nullptr || !*poll_ || !(*poll_)()) return true;
  cancelled_.store(true, std::memory_order_relaxed);
  return false;
}

bool Meter::Poll() {
  if (!allowance_->MayContinue()) return false;
  next_poll_ = spent_ + kSlice;
  return true;
}

}  // namespace exparse

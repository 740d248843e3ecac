#include "service/admission.h"

#include <algorithm>
#include <utility>

namespace exparse {

void Admission::ObserveRequest(size_t bytes) {
  // A moving average. Losing an update to a race does no harm.
  constexpr size_t kWeight = 8;
  typical_request_bytes_.store((typical_request_bytes() * (kWeight - 1) + bytes) / kWeight,
                               std::memory_order_relaxed);
}

bool Admission::TryReserve(Reservation& memory, size_t bytes, size_t ceiling) {
  // No guess is so large that it could never be admitted.
  return memory.TryAdd(std::min(bytes, ceiling / 2), ceiling);
}

bool Admission::TryAdmit(Reservation& memory, size_t bytes) {
  // Waiting streams take memory the moment it is free, so calls get a margin that
  // streams cannot use. Calls would then shut the streams out, so the two take turns.
  const std::lock_guard lock(mutex_);
  if ((waiters_.empty() || call_turns_ > 0) && TryReserve(memory, bytes, budget_.limit() / 2)) {
    if (!waiters_.empty()) --call_turns_;
    return true;
  }
  NoteShortage();
  return false;
}

void Admission::GiveCallsATurn() {
  constexpr size_t kMaxSavedTurns = 8;
  call_turns_ = std::min(call_turns_ + 1, kMaxSavedTurns);
}

void Admission::Admit(Reservation& memory, size_t bytes, const std::atomic<bool>& cancelled,
                      std::function<void()> admitted) {
  {
    const std::lock_guard lock(mutex_);
    waiters_.push_back({&memory, bytes, &cancelled, std::move(admitted)});
  }
  Poll();
}

void Admission::Poll() {
  std::unique_lock lock(mutex_);
  while (!waiters_.empty()) {
    Waiter& first = waiters_.front();
    if (!*first.cancelled && !TryReserve(*first.memory, first.bytes, budget_.limit() / 8 * 3))
      return;
    const std::function<void()> admitted = std::move(first.admitted);
    waiters_.pop_front();
    GiveCallsATurn();
    lock.unlock();
    admitted();
    lock.lock();
  }
}

bool Admission::TakeShortage() {
  const std::lock_guard lock(mutex_);
  GiveCallsATurn();  // Even while the streams are stuck.
  return short_.exchange(false) || !waiters_.empty();
}

}  // namespace exparse

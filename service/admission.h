// Decides when a call may receive its next request.

#ifndef EXPARSE_SERVICE_ADMISSION_H_
#define EXPARSE_SERVICE_ADMISSION_H_

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>

#include "service/memory_budget.h"

namespace exparse {

// gRPC tells a message's size only when all of it is in memory. So a call reserves
// a guess before it asks for the message, and until it asks, HTTP/2 flow control
// holds its client back. Thread-safe.
class Admission {
 public:
  explicit Admission(MemoryBudget& budget) : budget_(budget) {}

  // The guess for a call with no request of its own to go by.
  size_t typical_request_bytes() const {
    return typical_request_bytes_.load(std::memory_order_relaxed);
  }
  void ObserveRequest(size_t bytes);

  // For a unary call, which does not wait.
  bool TryAdmit(Reservation& memory, size_t bytes);

  // For a stream. Calls `admitted`, at once or from a later Poll, in order of
  // arrival. A waiter that is `cancelled` goes through with no memory.
  void Admit(Reservation& memory, size_t bytes, const std::atomic<bool>& cancelled,
             std::function<void()> admitted);

  // Admits the waiters that now fit. Call it after memory is released.
  void Poll();

  // Notes that a batch went without memory.
  void NoteShortage() { short_ = true; }
  // True if anything went without since the last call, which should be regular.
  bool TakeShortage();

 private:
  struct Waiter {
    Reservation* memory;
    size_t bytes;
    const std::atomic<bool>* cancelled;
    std::function<void()> admitted;
  };

  bool TryReserve(Reservation& memory, size_t bytes, size_t ceiling);
  void GiveCallsATurn();

  MemoryBudget& budget_;
  std::atomic<size_t> typical_request_bytes_ = size_t{1} << 20;
  std::atomic<bool> short_ = false;
  std::mutex mutex_;  // Guards the rest.
  std::deque<Waiter> waiters_;
  size_t call_turns_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ADMISSION_H_

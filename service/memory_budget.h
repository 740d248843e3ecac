// One bound on the memory that requests, parsing and unsent responses hold.

#ifndef EXPARSE_SERVICE_MEMORY_BUDGET_H_
#define EXPARSE_SERVICE_MEMORY_BUDGET_H_

#include <atomic>
#include <cstddef>

namespace exparse {

// Half of the budget admits new requests, and one batch may take the other half,
// so that an admitted batch can always be parsed in the end. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t bytes) : limit_(bytes) {}

  size_t limit() const { return limit_; }
  size_t batch_limit() const { return limit_ / 2; }
  size_t used() const { return used_.load(std::memory_order_relaxed); }

 private:
  friend class Reservation;

  const size_t limit_;
  std::atomic<size_t> used_ = 0;
};

// One call's share of the budget. Thread-safe.
class Reservation {
 public:
  explicit Reservation(MemoryBudget& budget) : budget_(budget) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { Set(0); }

  size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  // Adds `bytes`, unless the budget's use would then pass `ceiling`.
  [[nodiscard]] bool TryAdd(size_t bytes, size_t ceiling) {
    size_t used = budget_.used();
    do {
      if (bytes > ceiling || used > ceiling - bytes) return false;
    } while (!budget_.used_.compare_exchange_weak(used, used + bytes, std::memory_order_relaxed));
    bytes_.fetch_add(bytes, std::memory_order_relaxed);
    return true;
  }

  // Never refused: this records memory that is already held.
  void Set(size_t bytes) {
    const size_t before = bytes_.exchange(bytes, std::memory_order_relaxed);
    budget_.used_.fetch_add(bytes - before, std::memory_order_relaxed);  // Wraps to subtract.
  }

 private:
  MemoryBudget& budget_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_MEMORY_BUDGET_H_

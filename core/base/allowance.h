// What one job may spend. All memory whose size the input decides is taken from an Allowance
// before it is allocated, and all work that the input can prolong is counted by a Meter.

#ifndef EXPARSE_CORE_BASE_ALLOWANCE_H_
#define EXPARSE_CORE_BASE_ALLOWANCE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include <new>
#include "absl/status/status.h"

namespace exparse {

// How many more bytes a job may allocate, and whether it may go on. Thread-safe.
class Allowance {
 public:
  // Asked before each allocation, from any thread; false refuses it.
  using Gate = std::function<bool(size_t bytes)>;
  // Asked every millisecond or so, from any thread; true cancels the job.
  using Poll = std::function<bool()>;

  // The two functions may be null or empty, and must outlive the allowance.
  explicit Allowance(size_t bytes = SIZE_MAX, const Gate* gate = nullptr,
                     const Poll* cancelled = nullptr)
      : limit_(bytes), gate_(gate), poll_(cancelled) {}

  // Always false once the job is cancelled.
  [[nodiscard]] bool Take(size_t bytes);
  // Polls, and is false from the moment the job is cancelled.
  [[nodiscard]] bool MayContinue();

  // Makes room for `count` elements in all.
  template <typename T>
  [[nodiscard]] bool Fit(std::vector<T>& vector, size_t count) {
    if (count <= vector.capacity()) return true;
    if (!Take((count - vector.capacity()) * sizeof(T))) return false;
    try {
      vector.reserve(count);
    } catch (const std::bad_alloc&) {
      return NoteSystemRefusal();
    }
    return true;
  }
  // Records that an allocation which Take approved has failed. Always returns false.
  bool NoteSystemRefusal() {
    system_refused_.store(true, std::memory_order_relaxed);
    return false;
  }

  bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }
  // True if the gate, rather than the limit, refused an allocation.
  bool gate_refused() const { return gate_refused_.load(std::memory_order_relaxed); }
  bool system_refused() const { return system_refused_.load(std::memory_order_relaxed); }
  size_t limit() const { return limit_; }
  size_t taken() const { return taken_.load(std::memory_order_relaxed); }

 private:
  const size_t limit_;
  const Gate* const gate_;
  const Poll* const poll_;
  std::atomic<size_t> taken_ = 0;
  std::atomic<bool> gate_refused_ = false;
  std::atomic<bool> system_refused_ = false;
  std::atomic<bool> cancelled_ = false;
};

// The `limit` of the error for a failed allocation.
inline constexpr char kSystemMemory[] = "system-memory";

// REASON_OVERLOADED, for a failed allocation. Another try may succeed.
absl::Status OutOfMemory();

// Why a job stopped: it was cancelled, or else it was refused memory.
absl::Status WhyStopped(const Allowance& allowance);

// Counts one thread's work on a job, and polls the allowance after each slice of it. Work is in
// rough nanoseconds: a byte that is copied or decoded is 1. A method that returns false means
// that the job is cancelled, and all of them do from then on.
class Meter {
 public:
  static constexpr size_t kSlice = size_t{256} << 10;
  // One turn of a loop that branches or calls: a field, a cell, a row.
  static constexpr size_t kStep = 8;

  explicit Meter(Allowance& allowance) : allowance_(&allowance) {}

  Allowance& allowance() const { return *allowance_; }
  uint64_t spent() const { return spent_; }

  [[nodiscard]] bool Spend(size_t work) { return (spent_ += work) < next_poll_ || Poll(); }

  // Calls run(first, end) on consecutive parts of [0, count), where each element costs `each`.
  template <typename Run>
  [[nodiscard]] bool InSlices(size_t count, size_t each, Run run) {
    for (size_t first = 0; first < count;) {
      const size_t size = std::min(count - first, kSlice / each);
      if (!Spend(size * each)) return false;
      run(first, first + size);
      first += size;
    }
    return true;
  }

  [[nodiscard]] bool Copy(char* out, const char* in, size_t bytes) {
    if (bytes <= kSlice) return bytes == 0 || (std::memcpy(out, in, bytes), Spend(bytes));
    return InSlices(bytes, 1, [=](size_t first, size_t end) {
      std::memcpy(out + first, in + first, end - first);
    });
  }
  [[nodiscard]] bool Zero(char* out, size_t bytes) {
    if (bytes <= kSlice) return bytes == 0 || (std::memset(out, 0, bytes), Spend(bytes));
    return InSlices(bytes, 1,
                    [=](size_t first, size_t end) { std::memset(out + first, 0, end - first); });
  }

 private:
  bool Poll();

  Allowance* allowance_;
  uint64_t spent_ = 0;
  uint64_t next_poll_ = kSlice;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_ALLOWANCE_H_

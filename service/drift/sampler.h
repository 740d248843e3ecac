// Copies a bounded, unbiased sample of a config's records, to be looked at later.

#ifndef EXPARSE_SERVICE_DRIFT_SAMPLER_H_
#define EXPARSE_SERVICE_DRIFT_SAMPLER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/base/mutex.h"
#include "core/record_batch.h"
#include "service/engine/memory_budget.h"

namespace exparse {

// It is a bottom-k sample. Each record draws a random priority, and those below a threshold are
// kept. When the sample is over its limits, the threshold falls to the highest priority in it, and
// that record is dropped. So all records since the last Take had the same chance, whatever their
// size and their batch. The limits are a credit of records and of bytes, which time restores.
// Thread-safe.
class Sampler {
 public:
  // For each second.
  struct Rate {
    double records;
    double bytes;
  };
  static constexpr Rate kDriftRate = {512, 4 << 20};
  static constexpr double kSecondsOfCredit = 4;

  struct Sample {
    Reservation memory;
    std::vector<std::string> records = {};  // In order of arrival.
    std::vector<uint64_t> batches = {};     // For each, a number that its batch alone has.
    double weight = 1;                      // How many records each stands for.
    uint64_t too_large = 0;  // Records that were chosen, and that the budget could not hold.
  };

  Sampler(MemoryBudget& budget, Rate rate) : budget_(budget), rate_(rate), memory_(budget) {}

  // A record is kept with the batch's context before it. Unless `valid` is empty, it has a 0
  // for each record to pass over.
  void Offer(const RecordBatch& records, absl::Span<const uint8_t> valid = {});
  // Restores the credit for the time that has `passed` since the last call, and hands over the
  // sample. A record that is larger than the credit is kept until time has paid for it.
  Sample Take(std::chrono::duration<double> passed);

 private:
  struct Kept {
    double priority;
    uint64_t arrival;
    uint64_t batch;
    std::string bytes;

    bool operator<(const Kept& other) const { return priority < other.priority; }
  };

  void Keep(std::string_view context, std::string_view record, double priority)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget& budget_;
  const Rate rate_;
  std::atomic<double> threshold_ = 1;  // It changes only under the mutex.

  Mutex mutex_;
  // In seconds, at its rate.
  double record_credit_ ABSL_GUARDED_BY(mutex_) = kSecondsOfCredit;
  double byte_credit_ ABSL_GUARDED_BY(mutex_) = kSecondsOfCredit;
  std::vector<Kept> kept_ ABSL_GUARDED_BY(mutex_);  // A heap.
  size_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t arrivals_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t batches_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t too_large_ ABSL_GUARDED_BY(mutex_) = 0;
  Reservation memory_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_DRIFT_SAMPLER_H_

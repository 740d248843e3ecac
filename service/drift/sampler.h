// Copies a bounded share of a config's records, to be looked at later.

#ifndef EXPARSE_SERVICE_DRIFT_SAMPLER_H_
#define EXPARSE_SERVICE_DRIFT_SAMPLER_H_

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "core/mutex.h"
#include "core/record_batch.h"
#include "service/engine/memory_budget.h"

namespace exparse {

// It has a credit of records and of bytes, which time restores. A record's chance is the share of
// that credit that is left. So light traffic is sampled nearly whole, and heavy traffic at a fixed
// rate. Thread-safe.
class Sampler {
 public:
  static constexpr double kRecordsPerSecond = 512;
  static constexpr double kBytesPerSecond = 4 << 20;
  static constexpr double kSecondsOfCredit = 4;

  struct Sample {
    Reservation memory;
    std::vector<std::string> records;
  };

  explicit Sampler(MemoryBudget& budget) : budget_(budget), sample_{Reservation(budget), {}} {}

  // It passes over a record that is larger than the whole credit, or that the budget has no room
  // for.
  void Offer(const RecordBatch& records);

  // Hands over the copies, and restores the credit for the time that has `passed` since the last
  // call.
  Sample Take(std::chrono::duration<double> passed);

 private:
  void UpdateChance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget& budget_;
  std::atomic<double> chance_ = 1;
  Mutex mutex_;
  // In seconds, at the rates above.
  double record_credit_ ABSL_GUARDED_BY(mutex_) = kSecondsOfCredit;
  double byte_credit_ ABSL_GUARDED_BY(mutex_) = kSecondsOfCredit;
  Sample sample_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_DRIFT_SAMPLER_H_

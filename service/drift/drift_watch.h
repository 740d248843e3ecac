// Compares one config's recent traffic with its baseline.

#ifndef EXPARSE_SERVICE_DRIFT_DRIFT_WATCH_H_
#define EXPARSE_SERVICE_DRIFT_DRIFT_WATCH_H_

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "analysis/drift/comparison.h"
#include "analysis/drift/verdict.h"
#include "core/base/mutex.h"
#include "service/drift/sampler.h"

namespace exparse {

// What was found at one moment. Immutable.
struct DriftView {
  static constexpr size_t kMaxNewKeys = 8;

  std::shared_ptr<const Comparison> comparison;
  bool reveal;  // Whether the baseline's strings and edges may be shown.
  Tally window;
  Report report;
  // Since when each of the report's features has drifted, and each of its new keys been there.
  std::vector<absl::Time> drifted_since;
  std::vector<absl::Time> new_since;
  uint64_t unsampled;  // Records that were chosen so far, and that there was no memory to look at.
};

// A parse only offers it the records. Another thread reads the sample, and counts it into slices of
// a few seconds, the last few of which are the window.
class DriftWatch {
 public:
  using Clock = std::chrono::steady_clock;

  // The memory that one holds, beside its plan and its sample.
  static size_t BytesFor(const Comparison& comparison);

  // `name` is the config's, for the log.
  DriftWatch(std::string name, std::shared_ptr<const Comparison> comparison, MemoryBudget& budget);

  // These three are for any thread.
  size_t bytes() const { return memory_.bytes(); }
  void Offer(const RecordBatch& records) { sampler_.Offer(records); }
  std::shared_ptr<const DriftView> view() const;

  // Call it a few times a second, from one thread.
  void Advance(Clock::time_point now);

 private:
  struct Slice {
    Tally tally;
    Clock::time_point time;  // Of its first record while it is open, and then of its closing.
  };

  void Count(const Sampler::Sample& sample, Tally& tally);
  // True if that changed the window.
  bool DropOldSlices(Clock::time_point now);
  void Publish();

  const std::string name_;
  const std::shared_ptr<const Comparison> comparison_;
  MemoryBudget& budget_;
  const Reservation memory_;
  Sampler sampler_;
  std::optional<Clock::time_point> last_advance_;
  Clock::time_point last_record_;
  Clock::time_point next_warning_;
  uint64_t unsampled_ = 0;
  std::optional<Slice> open_;
  std::deque<Slice> closed_;  // Oldest first.

  mutable Mutex mutex_;
  std::shared_ptr<const DriftView> view_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_DRIFT_DRIFT_WATCH_H_

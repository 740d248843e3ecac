// Collects a chunk's faults, and decides what follows from them.

#ifndef EXPARSE_CORE_DECODE_FAULT_LOG_H_
#define EXPARSE_CORE_DECODE_FAULT_LOG_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/buffer.h"
#include "core/decode/batch_job.h"
#include "core/decode/fault.h"
#include "core/result.h"
#include "core/scan/tail_copies.h"

namespace exparse {

// An error names every feature that is at fault, so a bad record is read on. But a few bytes can
// stand for any amount of work, and none of it will become output. So from its first fault on a
// record has a grace, in proportion to its size, and is abandoned when that runs out. What is
// found thus depends on the record alone, and never on its neighbours or the threads.
class FaultLog {
 public:
  // A refused record's faults, one per feature, the one to report first.
  using Refusal = std::vector<Fault>;
  static constexpr size_t kMaxFaultsPerRefusal = 9;

  void Start(const BatchJob& job);
  // From here on faults are ignored: only records that are already refused can have any.
  void Mute() { muted_ = true; }

  void StartBlock(size_t first_record, size_t count);

  // Keeps the first fault of each record and input, and the first damage. Damage outside any
  // input abandons the record. A `what` of wire::kStopped stops the chunk.
  void Add(const Fault& fault);
  void AddDamage(size_t record, const wire::Damage& damage) {
    Add({.reason = v1::REASON_MALFORMED, .record = record, .damage = damage});
  }

  // True if any record of the block has a fault.
  bool any() const { return faults_.size() > 0; }
  bool stopped() const { return stopped_; }
  bool IsBad(size_t record) const { return any() && StateOf(record).bad; }
  bool IsAbandoned(size_t record) const { return any() && StateOf(record).abandoned; }
  // True if the batch fails at an earlier record, so that this one need not be read.
  bool IsMoot(size_t record) const {
    return any() && !job_->options.skip_bad_records && record > first_bad_;
  }
  // Says if `cells` more cells of the record may be read, and counts them if it is bad.
  bool Afford(size_t record, size_t cells) { return !IsBad(record) || SpendGrace(record, cells); }

  // Refuses the block's bad records, or just the first unless they are skipped.
  void Settle(const TailCopies& tails);

  // Of the bad record, or of the first Refusals::kMaxErrors skipped ones.
  const std::vector<Refusal>& refusals() const { return refusals_; }
  // Its `errors` are unused.
  const Refusals& counts() const { return counts_; }
  size_t refused() const { return refused_; }

 private:
  struct RecordState {
    bool bad = false;
    bool abandoned = false;
    bool unfinished = false;  // It was abandoned for want of grace.
    size_t grace = 0;
  };
  struct LastFault {
    size_t record = SIZE_MAX;
    bool is_damage = false;
  };

  const RecordState& StateOf(size_t record) const { return states_[record - first_record_]; }
  bool Prepare();
  bool SpendGrace(size_t record, size_t cells);
  absl::Span<Fault> Sort();
  void Refuse(absl::Span<const Fault> faults);

  const BatchJob* job_ = nullptr;
  bool muted_ = false;
  bool stopped_ = false;
  size_t refused_ = 0;
  std::vector<Refusal> refusals_;
  Refusals counts_;
  std::vector<LastFault> last_faults_;  // By input, or empty until the first fault.

  // These hold one block.
  size_t first_record_ = 0;
  size_t count_ = 0;
  Buffer faults_;
  size_t first_bad_ = 0;
  std::vector<RecordState> states_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_FAULT_LOG_H_

#include "core/decode/fault_log.h"

#include <algorithm>
#include <tuple>

namespace exparse {
namespace {

// The cells that may be read of a record after its first fault. An entry or a step takes at least
// two bytes, so this covers all of any record but one that is mostly left out or read many times.
size_t Grace(size_t record_bytes, size_t inputs) {
  constexpr size_t kLeast = 256;
  constexpr size_t kMost = size_t{1} << 18;
  return kLeast + 2 * inputs + std::min(2 * record_bytes, kMost);
}

bool IsDamage(const Fault& fault) { return fault.reason == v1::REASON_MALFORMED; }

}  // namespace

void FaultLog::Start(const BatchJob& job) {
  job_ = &job;
  muted_ = stopped_ = false;
  refused_ = 0;
  refusals_.clear();
  counts_.Clear();
  last_faults_.clear();
}

void FaultLog::StartBlock(size_t first_record, size_t count) {
  first_record_ = first_record;
  count_ = count;
  faults_.Resize(0);
}

// Good batches pay for none of this.
bool FaultLog::Prepare() {
  const Program& program = job_->program;
  if (!job_->allowance.Fit(last_faults_, program.inputs().size()) ||
      !job_->allowance.Fit(states_, count_) ||
      !job_->allowance.Fit(counts_.by_feature, program.features().size())) {
    return false;
  }
  last_faults_.resize(program.inputs().size());
  counts_.by_feature.resize(program.features().size());
  states_.assign(count_, {});
  first_bad_ = SIZE_MAX;
  return true;
}

void FaultLog::Add(const Fault& fault) {
  stopped_ |= fault.damage.what == wire::kStopped;
  if (muted_ || stopped_ || IsAbandoned(fault.record)) return;
  if (!any() && !Prepare()) {
    stopped_ = true;
    return;
  }
  if (fault.input && !fault.in_shape) {
    LastFault& last = last_faults_[*fault.input];
    if (last.record == fault.record && (last.is_damage || !IsDamage(fault))) return;
    last = {fault.record, IsDamage(fault)};
  }
  stopped_ = !faults_.Append(fault, job_->allowance);
  first_bad_ = std::min(first_bad_, fault.record);
  const size_t row = fault.record - first_record_;
  RecordState& state = states_[row];
  if (!state.bad)
    state.grace = Grace(job_->records[fault.record].bytes.size(), job_->program.inputs().size());
  state.bad = true;
  state.abandoned = !fault.input;
}

bool FaultLog::SpendGrace(size_t record, size_t cells) {
  RecordState& state = states_[record - first_record_];
  if (!state.abandoned && cells > state.grace) state.abandoned = state.unfinished = true;
  if (!state.abandoned) state.grace -= cells;
  return !state.abandoned;
}

// Damage comes first, then features in the program's order. Within a feature, a fault in
// an input is the cause of any in its shape. Returns one fault per record and feature.
absl::Span<Fault> FaultLog::Sort() {
  const auto group = [&](const Fault& fault) {
    const size_t feature = fault.input ? job_->program.inputs()[*fault.input].feature + 1 : 0;
    return std::tuple(fault.record, !IsDamage(fault), feature);
  };
  const auto before = [&](const Fault& a, const Fault& b) {
    return std::tuple(group(a), a.in_shape, a.input) < std::tuple(group(b), b.in_shape, b.input);
  };
  const auto same = [&](const Fault& a, const Fault& b) { return group(a) == group(b); };
  const absl::Span<Fault> faults = faults_.as<Fault>();
  std::sort(faults.begin(), faults.end(), before);
  return {faults.begin(),
          static_cast<size_t>(std::unique(faults.begin(), faults.end(), same) - faults.begin())};
}

void FaultLog::Settle(const TailCopies& tails) {
  const absl::Span<Fault> faults = Sort();
  for (Fault* first = faults.begin(); first != faults.end();) {
    Fault* next = std::find_if(first, faults.end(),
                               [&](const Fault& fault) { return fault.record != first->record; });
    if (IsDamage(*first)) {
      const char* record = job_->records[first->record].bytes.data();
      first->found = static_cast<size_t>(tails.Origin(first->damage.at) - record);
    }
    Refuse({first, IsDamage(*first) ? 1 : static_cast<size_t>(next - first)});
    if (!job_->options.skip_bad_records) break;
    first = next;
  }
}

void FaultLog::Refuse(absl::Span<const Fault> faults) {
  const size_t record = faults[0].record;
  if (job_->options.skip_bad_records) job_->output.valid[record] = 0;
  ++refused_;
  ++counts_.by_reason[faults[0].reason];
  counts_.unfinished += StateOf(record).unfinished ? 1 : 0;
  for (const Fault& fault : faults) {
    if (fault.input)
      ++counts_.by_feature[job_->program.inputs()[*fault.input].feature][fault.reason];
  }
  if (refusals_.size() < Refusals::kMaxErrors) {
    refusals_.emplace_back(faults.begin(),
                           faults.begin() + std::min(faults.size(), kMaxFaultsPerRefusal));
  }
}

}  // namespace exparse

#include "service/engine/engine.h"

#include <algorithm>
#include <thread>
#include <utility>

#include <new>
#include "core/error.h"

namespace exparse {
namespace {

using std::chrono::milliseconds;

// How long a task waits for memory. A small one outwaits any reader that has stalled.
constexpr milliseconds kPatientWait(5000);
constexpr milliseconds kSmallWait(2000);
constexpr milliseconds kImpatientWait(250);
// Checkpoints are a millisecond apart, so this is no slow task on a busy machine.
constexpr milliseconds kStalledAfter(10'000);

absl::Status NoMemory() {
  return OverloadError("memory-budget", "too little memory is free for this request");
}

}  // namespace

Engine::Engine(MemoryBudget& budget, size_t threads)
    : budget_(budget), pool_(threads), scheduler_(std::make_unique<Scheduler>(threads)) {
  budget_.OnRelease([this] { AdmitWaitingSoon(); });
}

Engine::~Engine() {
  scheduler_.reset();
  budget_.OnRelease({});
}

void Engine::Submit(Task task) {
  const bool small = task.terms.request_bytes <= budget_.policy().small_request;
  auto pending = std::make_shared<Pending>(
      Pending{std::move(task), Clock::now(), Reservation(budget_),
              Reservation(budget_, small ? Share::kSmall : Share::kCommon), small});
  pending->request.Add(pending->task.terms.request_bytes);
  // It would take the memory that earlier ones are waiting for.
  if (!small && large_are_waiting_) return AwaitMemory(std::move(pending));
  Schedule(std::move(pending));
}

absl::Status Engine::Expiry(const Terms& terms, Clock::time_point now) {
  if (now >= terms.deadline) return absl::DeadlineExceededError("the deadline has passed");
  if (terms.cancelled != nullptr && *terms.cancelled)
    return absl::CancelledError("the call was cancelled");
  return absl::OkStatus();
}

void Engine::Schedule(Handle pending) {
  const Terms& terms = pending->task.terms;
  const bool small = pending->small || !pending->verdict.ok();
  scheduler_->Submit(
      {[this, pending = std::move(pending)](Scheduler::CpuSlot& slot) { Run(pending, slot); },
       small, terms.alone, [&terms] { return !Expiry(terms, Clock::now()).ok(); }});
}

std::unique_ptr<Parser> Engine::TakeParser() {
  const MutexLock lock(parsers_mutex_);
  if (idle_parsers_.empty()) {
    return std::make_unique<Parser>(
        ParserOptions{.pool = &pool_, .max_retained_bytes = budget_.policy().kept_by_parser});
  }
  std::unique_ptr<Parser> parser =
      std::move(idle_parsers_.back());  // The last used is the warmest.
  idle_parsers_.pop_back();
  return parser;
}

bool Engine::CheckIn(Pending& pending, Scheduler::CpuSlot& slot, Work& work) {
  for (Clock::time_point now = Clock::now();; now = Clock::now()) {
    if (!Expiry(pending.task.terms, now).ok() || !slot.Checkpoint(now)) return false;
    if (now >= brake_until_.load() || work.bytes() <= budget_.policy().small_batch) return true;
    std::this_thread::sleep_for(milliseconds(1));
  }
}

void Engine::Run(const Handle& pending, Scheduler::CpuSlot& slot) {
  const MemoryPolicy& policy = budget_.policy();
  const Terms& terms = pending->task.terms;
  const Clock::time_point start = Clock::now();
  // Moved, since ThreadSanitizer cannot see Abseil count the owners of a shared status.
  absl::Status status = pending->verdict.ok() ? Expiry(terms, start)
                                              : std::exchange(pending->verdict, absl::OkStatus());
  if (status.ok()) {
    // The operator's configs may leave less than the policy foresees. The caller's region counts
    // whether or not it has one, so that every front has the same limit.
    const size_t spoken_for = budget_.held_by_configs() + terms.request_bytes + policy.region;
    const size_t limit = std::clamp(policy.common_share - std::min(spoken_for, policy.common_share),
                                    policy.small_batch, policy.batch);
    std::unique_ptr<Parser> parser = TakeParser();
    Work work(pending->memory, limit, *parser, slot.threads(),
              [&](Work& checking) { return CheckIn(*pending, slot, checking); });
    try {
      status = pending->task.run(work);
    } catch (const std::bad_alloc&) {
      status = OutOfMemory();
    }
    // The budget's refusals are waited out here. The system's are left to the client's retry.
    const bool over_budget = ErrorReason(status) == v1::REASON_OVERLOADED && work.wanted() > 0;
    {
      const MutexLock lock(parsers_mutex_);
      idle_parsers_.push_back(std::move(parser));
    }
    pending->memory.Release(SIZE_MAX);

    if (!status.ok() && work.interrupted()) {
      status = Expiry(terms, Clock::now());
      pending->small = false;  // Unless it has expired, it has outrun a borrowed CPU slot.
      if (status.ok()) return Schedule(pending);
    } else if (over_budget && work.wanted() > limit) {
      status = LimitError("memory-budget", "the memory for this request, at most half the budget,",
                          limit);
    } else if (over_budget) {
      // With a margin, so that the runs are few however the need turns out to grow.
      pending->wanted = std::min(work.wanted() + work.wanted() / 4, limit);
      pending->small &= work.wanted() <= policy.small_batch;
      if (pending->small) pending->wanted = std::min(pending->wanted, policy.small_batch);
      return AwaitMemory(pending);
    }
  }
  pending->memory.Release(SIZE_MAX);
  pending->request.Release(SIZE_MAX);
  pending->task.done(std::move(status), start - pending->submitted);
}

void Engine::AwaitMemory(Handle pending) {
  if (pending->patient_until == Clock::time_point()) {
    const milliseconds impatient = pending->small ? kSmallWait : kImpatientWait;
    pending->patient_until =
        Clock::now() + (pending->task.terms.patient ? kPatientWait : impatient);
  }
  {
    const MutexLock lock(mutex_);
    const auto later = std::ranges::find_if(
        waiting_, [&](const Handle& other) { return other->submitted > pending->submitted; });
    waiting_.insert(later, std::move(pending));
    ++waiting_count_;
  }
  AdmitWaiting();
}

// Memory is released in places where nothing else may be done, such as inside gRPC.
void Engine::AdmitWaitingSoon() {
  if (!short_of_memory() || admitting_soon_.exchange(true)) return;
  scheduler_->Submit({.run =
                          [this](Scheduler::CpuSlot&) {
                            admitting_soon_ = false;
                            AdmitWaiting();
                          },
                      .small = true});
}

// Large tasks go in order of arrival, and small ones as soon as they fit.
void Engine::AdmitWaiting() {
  const Clock::time_point now = Clock::now();
  const MutexLock lock(mutex_);
  bool blocked = false;
  size_t impatient_bytes = 0;
  for (auto it = waiting_.begin(); it != waiting_.end();) {
    Pending& pending = **it;
    const Terms& terms = pending.task.terms;
    pending.verdict = Expiry(terms, now);
    if (pending.verdict.ok() &&
        !((pending.small || !blocked) && pending.memory.TryAdd(pending.wanted))) {
      // Queued requests hold memory that the oldest waiter may need, so their total size is capped.
      const bool counts = !pending.small && !terms.patient;
      const bool crowded =
          counts && blocked &&
          impatient_bytes + terms.request_bytes > budget_.policy().waiting_requests;
      if (!crowded && now < pending.patient_until) {
        impatient_bytes += counts ? terms.request_bytes : 0;
        blocked |= !pending.small;
        ++it;
        continue;
      }
      pending.verdict = NoMemory();
    }
    Schedule(std::move(*it));
    it = waiting_.erase(it);
  }
  waiting_count_ = waiting_.size();
  large_are_waiting_ = blocked;
}

void Engine::Sweep(Clock::time_point now) {
  last_sweep_ = now;
  scheduler_->Sweep(now);
  if (short_of_memory()) AdmitWaiting();
}

bool Engine::making_progress(Clock::time_point now) const {
  return std::max(scheduler_->longest_stall(), now - last_sweep_.load()) < kStalledAfter;
}

}  // namespace exparse

// The rules for admission, stalls and draining, which every front follows.

#ifndef EXPARSE_SERVICE_API_CALL_RULES_H_
#define EXPARSE_SERVICE_API_CALL_RULES_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "service/api/intake.h"
#include "service/engine/memory_policy.h"
#include "service/metrics/service_metrics.h"
#include "service/options.h"

namespace exparse {

// Thread-safe.
class CallRules {
 public:
  using Clock = std::chrono::steady_clock;

  // How long a client may stay silent, or leave an answer unread, when nobody needs its memory.
  static constexpr std::chrono::seconds kSilenceLimit{25};

  CallRules(const ServerOptions& options, const MemoryPolicy& policy, ServiceMetrics& metrics)
      : options_(options), policy_(policy), metrics_(metrics), intake_(policy.stream_requests) {}

  // Admission. A small request may always be received. For a large one these are as in Intake.
  bool IsLarge(size_t request_bytes) const { return request_bytes > policy_.small_request; }
  bool Admit(Intake::Ticket& ticket, size_t bytes, std::function<void()> wake) {
    return !IsLarge(bytes) || intake_.Enter(ticket, bytes, std::move(wake));
  }
  void Leave(Intake::Ticket& ticket) { intake_.Leave(ticket); }
  // True while an admitted request of this size keeps its place, though none of it is seen to
  // arrive.
  static bool KeepsItsPlace(Clock::duration elapsed, size_t bytes);
  // The refusal of a request that cannot be admitted.
  static absl::Status TooManyLargeRequests();

  // Stalls. True if `elapsed` is no more than a healthy client could take to send or read `bytes`.
  static bool KeepsPace(Clock::duration elapsed, size_t bytes);
  // True if the client is behind in reading `bytes` of an answer whose memory others need. The
  // front must then cancel its call, and report that.
  static bool IsStalledReader(Clock::duration elapsed, size_t bytes, bool short_of_memory) {
    return short_of_memory && !KeepsPace(elapsed, bytes);
  }
  void ReportStalledReader(const std::string& peer);

  // Draining. From then on no call takes a further request.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }
  // Why a stream or a connection of this age should take no further request, if it should not.
  absl::Status ReasonToEnd(Clock::duration age) const;

 private:
  const ServerOptions& options_;
  const MemoryPolicy& policy_;
  ServiceMetrics& metrics_;
  Intake intake_;
  std::atomic<bool> draining_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_CALL_RULES_H_

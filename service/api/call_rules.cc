#include "service/api/call_rules.h"

#include "core/error.h"
#include "service/process/log.h"

namespace exparse {
namespace {

bool IsWithin(std::chrono::duration<double> elapsed, double pause_seconds, size_t bytes,
              double bytes_per_second) {
  return elapsed.count() <= pause_seconds + static_cast<double>(bytes) / bytes_per_second;
}

}  // namespace

// Others wait behind an idle stream for this long. A slower sender loses only its place in the
// count.
bool CallRules::KeepsItsPlace(Clock::duration elapsed, size_t bytes) {
  return IsWithin(elapsed, /*pause_seconds=*/0.02, bytes, /*bytes_per_second=*/200e6);
}

bool CallRules::KeepsPace(Clock::duration elapsed, size_t bytes) {
  return IsWithin(elapsed, /*pause_seconds=*/1, bytes, /*bytes_per_second=*/20e6);
}

absl::Status CallRules::TooManyLargeRequests() {
  return OverloadError("memory-budget", "too many large requests are arriving at once");
}

void CallRules::ReportStalledReader(const std::string& peer) {
  metrics_.stalled_calls.Increment();
  Log(Severity::kWarning, "stalled_call_cancelled", {{"peer", peer}});
}

absl::Status CallRules::ReasonToEnd(Clock::duration age) const {
  if (draining_) return absl::UnavailableError("the server is shutting down");
  const std::chrono::duration<double> max_age(options_.max_connection_age);
  if (max_age.count() > 0 && age > max_age)
    return absl::UnavailableError("the stream has reached its maximum age; open another");
  return absl::OkStatus();
}

}  // namespace exparse

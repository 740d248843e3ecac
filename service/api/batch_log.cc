#include "service/api/batch_log.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/error.h"
#include "service/process/log.h"

namespace exparse {
namespace {

// A traceparent is a version, a trace ID, a parent's ID and flags, in hexadecimal with hyphens
// between.
std::optional<std::string> TraceIdOf(const std::string& traceparent) {
  constexpr size_t kTraceIdDigits = 32;
  const std::vector<std::string> parts = absl::StrSplit(traceparent, '-');
  if (parts.size() < 4 || parts[1].size() != kTraceIdDigits ||
      parts[1].find_first_not_of("0123456789abcdef") != std::string::npos ||
      parts[1].find_first_not_of('0') == std::string::npos)
    return std::nullopt;
  return parts[1];
}

std::string InMilliseconds(BatchReport::Duration time) {
  return absl::StrFormat("%.3f", std::chrono::duration<double, std::milli>(time).count());
}

// Each event has a rate limit of its own, so an overload cannot hide the errors that need mending.
const char* EventOf(const v1::Error& error) {
  if (error.reason() == v1::REASON_UNKNOWN_CONFIG) return "unknown_config";
  return error.reason() == v1::REASON_OVERLOADED || error.reason() == v1::REASON_UNSPECIFIED
             ? "batch_failed"
             : "refused";
}

}  // namespace

void ReportBatch(const BatchReport& batch, Callers& callers, RecentErrors& errors) {
  LogFields fields = {{"config", batch.config}, {"caller", Callers::Shown(batch.origin.caller)}};
  if (batch.error) {
    errors.Add(batch.config, callers.AddError(batch.origin.caller, batch.failed, absl::Now()),
               *batch.error);
    fields.insert(fields.end(), {{"reason", ReasonName(batch.error->reason())},
                                 {"feature", batch.error->feature()},
                                 {"cause", RecentErrors::CauseOf(*batch.error)}});
  }
  if (std::optional<std::string> trace = TraceIdOf(batch.origin.traceparent))
    fields.emplace_back("trace_id", *std::move(trace));
  fields.insert(
      fields.end(),
      {{"request_bytes", absl::StrCat(batch.request_bytes)},
       {"total_ms", InMilliseconds(batch.total)},
       {"queue_ms", InMilliseconds(batch.queued)},
       {"read_ms", InMilliseconds(batch.reading)},
       {"parse_ms", InMilliseconds(batch.parsing)},
       {"respond_ms",
        InMilliseconds(std::max(batch.total - batch.queued - batch.reading - batch.parsing, {}))}});
  Log(Severity::kWarning, batch.error ? EventOf(*batch.error) : "slow_batch", std::move(fields));
}

}  // namespace exparse

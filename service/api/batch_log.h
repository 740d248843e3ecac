// Tells the operator of a batch that failed, had bad records or was slow.

#ifndef EXPARSE_SERVICE_API_BATCH_LOG_H_
#define EXPARSE_SERVICE_API_BATCH_LOG_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "exparse/v1/error.pb.h"
#include "service/metrics/recent_errors.h"
#include "service/metrics/service_metrics.h"

namespace exparse {

// What a front knows of a call's sender.
struct Origin {
  std::string caller = {};
  std::string traceparent = {};
  bool is_certified =
      false;  // The caller's name is from its certificate, so no request overrules it.
};

struct BatchReport {
  using Duration = std::chrono::steady_clock::duration;

  std::string config;  // Its metric label.
  Origin origin;
  size_t request_bytes = 0;
  std::optional<v1::Error> error = {};  // That of the batch, or else of its first skipped record.
  bool failed = false;
  // Where its time went: waiting for a thread or memory, reading the request and finding its
  // config, parsing, and in all.
  Duration queued{};
  Duration reading{};
  Duration parsing{};
  Duration total{};
};

// Logs the batch. If it has an error, counts that against its caller and keeps it for the pages.
void ReportBatch(const BatchReport& batch, Callers& callers, RecentErrors& errors);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_BATCH_LOG_H_

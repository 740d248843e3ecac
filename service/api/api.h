// The methods of exparse.v1.ParserService, from a request's bytes to its response's.

#ifndef EXPARSE_SERVICE_API_API_H_
#define EXPARSE_SERVICE_API_API_H_

#include <atomic>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "service/api/batch_log.h"
#include "service/api/call_rules.h"
#include "service/api/reply.h"
#include "service/capture/capture.h"
#include "service/configs/config_store.h"
#include "service/engine/engine.h"
#include "service/metrics/recent_errors.h"
#include "service/metrics/service_metrics.h"
#include "transport/piece_reader.h"

namespace exparse {

// Every front goes through this, so all have the same results, errors, limits and metrics.
// Thread-safe.
class Api {
 public:
  using Done = std::function<void(absl::StatusOr<Reply>)>;
  // It is called only for a batch that is to be logged, and before its `done`.
  using GetOrigin = std::function<Origin()>;

  // `capture` may be null.
  Api(const ServerOptions& options, Engine& engine, ConfigStore& configs, ServiceMetrics& metrics,
      RecentErrors& errors, Capture* capture = nullptr)
      : options_(options),
        engine_(engine),
        configs_(configs),
        metrics_(metrics),
        errors_(errors),
        capture_(capture),
        rules_(options, engine.budget().policy(), metrics) {}

  // Calls `done` once, and never inside this call. By then the batch's counts are visible.
  // `request` must stay in place until then. Of the terms, it sets request_bytes and alone.
  void Submit(Method method, Pieces request, Terms terms, Done done, GetOrigin origin = {});

  // Counts a refusal that a front makes by itself, and words it as those of Submit.
  absl::Status Refuse(const absl::Status& status);

  // Fails as a batch of this size would, and counts it so. For a front that knows the size early.
  // `start` is the request's first bytes, which may be changing. They serve only to name its
  // sender.
  absl::Status CheckBatchSize(size_t request_bytes, std::string_view start);

  // A call or a stream is open between these. OpenCall fails if it is one too many, but counts it
  // all the same.
  // A parse call that is refused counts as a failed batch. `start` is as above, and may be empty.
  absl::Status OpenCall(Method method, std::string_view start, const GetOrigin& origin = {});
  void CloseCall(Method method, absl::StatusCode outcome);

  // True if only one caller at a time has been parsing of late.
  bool lone_caller() const { return Engine::Clock::now() >= crowded_until_.load(); }

  CallRules& rules() { return rules_; }

 private:
  struct Exchange;

  absl::StatusOr<Reply> Run(Exchange& exchange, Work& work);
  absl::StatusOr<Reply> Parse(Exchange& exchange, Work& work);
  absl::StatusOr<ConfigStore::Handle> Register(const Buffer& config, Work& work);
  absl::StatusOr<Reply> ListConfigs(const std::string& page_token, Work& work);
  absl::Status RefuseBatch(absl::Status status, size_t request_bytes, std::string_view start,
                           GetOrigin origin);
  void Account(Exchange& exchange, const absl::Status& status, Engine::Clock::duration waited);
  void Finish(Exchange& exchange, absl::Status status, Engine::Clock::duration waited);

  const ServerOptions& options_;
  Engine& engine_;
  ConfigStore& configs_;
  ServiceMetrics& metrics_;
  RecentErrors& errors_;
  Capture* const capture_;
  CallRules rules_;
  std::atomic<size_t> open_calls_ = 0;
  std::atomic<Engine::Clock::time_point> crowded_until_{};
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_API_H_

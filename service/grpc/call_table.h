// The open gRPC calls, and what they have in common.

#ifndef EXPARSE_SERVICE_GRPC_CALL_TABLE_H_
#define EXPARSE_SERVICE_GRPC_CALL_TABLE_H_

#include <grpcpp/generic/async_generic_service.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "core/base/mutex.h"
#include "service/api/api.h"
#include "service/api/intake.h"

namespace exparse {

class Call;

// A method that the server has.
struct Route {
  // Each has a limit of its own on open calls, so that parsing cannot crowd out health checks.
  enum class Service : uint8_t { kParser, kHealthCheck, kHealthWatch, kReflection };

  // Null if there is none.
  static const Route* Find(std::string_view path);

  std::string_view path;
  Service service;
  bool streaming;      // It takes any number of requests.
  Method method = {};  // For the parser service.
};

// Thread-safe.
class CallTable {
 public:
  using Clock = std::chrono::steady_clock;

  struct Context {
    Api& api;
    ServiceMetrics& metrics;
    const std::atomic<bool>& ready;
    grpc::AsyncGenericService& service;
    grpc::ServerCompletionQueue& queue;
  };

  explicit CallTable(const Context& context) : context_(context) {}

  const Context& context() const { return context_; }
  CallRules& rules() const { return context_.api.rules(); }

  // For calls, which are added before they have a client.
  void Add(Call* call);
  void Delete(Call* call);
  // From when a call has a client. Open fails if it is one too many, but counts it all the same.
  absl::Status Open(const Route& route, const Api::GetOrigin& origin);
  void Close(const Route& route, absl::StatusCode outcome);
  // A response that gRPC can keep for as long as it needs.
  grpc::ByteBuffer Wrap(Reply reply);

  size_t open_calls() const;
  void Sweep(Clock::time_point now, bool short_of_memory);
  // Ends calls on which requests may be arriving: half of the likeliest at `urgency` 1, and at 2
  // and 3 all of those and of the next most likely.
  void Shed(int urgency);
  // Returns when no call or response is left.
  void AwaitEmpty();

 private:
  const Context context_;
  std::array<std::atomic<size_t>, 4> open_{};  // By Route::Service.
  std::atomic<size_t> alive_ = 0;              // Calls and responses.

  Mutex mutex_;
  absl::flat_hash_set<Call*> calls_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_GRPC_CALL_TABLE_H_

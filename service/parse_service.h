// Serves Parse, ParseStream and RegisterConfig.

#ifndef EXPARSE_SERVICE_PARSE_SERVICE_H_
#define EXPARSE_SERVICE_PARSE_SERVICE_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "service/admission.h"
#include "service/pollers.h"
#include "service/resources.h"
#include "service/scheduler.h"
#include "service/server_state.h"

namespace exparse {

// It uses gRPC's generic completion-queue API for three things that generated
// services cannot do: read records in place, refuse a unary call before its
// request is received, and parse on the thread that did the receiving.
class ParseService {
 public:
  ParseService(ServerState& state, grpc::ServerBuilder& builder);

  // Call once the server has started.
  void Start();

  // Call several times a second. Acts on calls that are idle, stalled or too old.
  void Sweep();

  // Ends each stream after the batch that it is working on, and refuses new calls.
  void Drain();

  size_t open_calls() const { return open_calls_; }

  // Call after the server's Shutdown, or if it never started.
  void Stop();

 private:
  class Call;

  struct Pressure {
    bool budget_is_short;  // Something has gone without memory.
    bool memory_is_held;   // And the process really has grown.
  };

  // Handles one event. False once the queue is shut down and empty.
  bool Step();

  ServerState& state_;
  grpc::AsyncGenericService generic_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  Admission admission_;
  Scheduler scheduler_;
  Pollers pollers_;
  const size_t resident_at_start_ = ResidentBytes();
  std::atomic<bool> draining_ = false;
  std::atomic<size_t> open_calls_ = 0;

  std::mutex mutex_;
  std::condition_variable call_ended_;
  // Guarded by mutex_. Includes those that wait for a client.
  absl::flat_hash_set<Call*> calls_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_PARSE_SERVICE_H_

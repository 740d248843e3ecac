// The life of one shared-memory connection.

#ifndef EXPARSE_SERVICE_SHARED_MEMORY_CONNECTION_H_
#define EXPARSE_SERVICE_SHARED_MEMORY_CONNECTION_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "core/base/mutex.h"
#include "core/buffer.h"
#include "service/api/api.h"
#include "transport/region.h"
#include "transport/ring.h"

namespace exparse {

// It takes one request at a time: it copies it out of the region, has it answered, and copies the
// answer in. It trusts nothing that the client says or writes, and ends the connection at the first
// control message that is out of turn. Thread-safe.
class ShmServerConnection : public std::enable_shared_from_this<ShmServerConnection> {
 public:
  using Clock = std::chrono::steady_clock;

  struct Context {
    MemoryBudget& budget;
    Api& api;
    ServiceMetrics& metrics;
  };
  // What other clients are waiting for.
  struct Demand {
    bool memory;
    bool regions;
  };

  // `memory` stands for the region. After `post` is called, on any thread and under a lock,
  // OnEvent must soon be.
  ShmServerConnection(Context& context, ControlSocket control_socket,
                      std::unique_ptr<Region> region, Reservation memory,
                      std::function<void()> post);

  // Call it when the socket is readable. It copies at most a ring's worth each way.
  void OnEvent();

  // Ends it if it is idle, stalled or too old. That comes sooner when others need what it holds.
  // Passes over a connection that is busy.
  void Sweep(Clock::time_point now, Demand demand);

  // Cancels its request, and frees its region. Call it before the last reference goes.
  void End();
  bool ended() const { return ended_; }

 private:
  enum class State : uint8_t {
    kIdle,
    kAwaitingIntake,
    kReceiving,
    kRefusing,
    kParsing,
    kAnswering
  };

#define EXPARSE_LOCKED ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_)
  // From these, false means that the connection must end.
  bool OnControlMessage(const ControlMessage& control) EXPARSE_LOCKED;
  bool StartRequest(const ControlMessage& control) EXPARSE_LOCKED;
  bool Advance() EXPARSE_LOCKED;
  bool Answer(absl::StatusOr<Reply> reply) EXPARSE_LOCKED;
  bool MayGoOn(Clock::time_point now, Demand demand) EXPARSE_LOCKED;

  void StartReceiving() EXPARSE_LOCKED;
  void Refuse(absl::Status status) EXPARSE_LOCKED;
  void Submit() EXPARSE_LOCKED;
  void DropRequest() EXPARSE_LOCKED;
  void CloseCall(absl::StatusCode outcome) EXPARSE_LOCKED;
  void EndLocked() EXPARSE_LOCKED;
  CallRules& rules() const { return context_.api.rules(); }
  bool IsRetiring(Clock::time_point now) const { return !rules().ReasonToEnd(now - opened_).ok(); }
  void SetState(State state) EXPARSE_LOCKED;
#undef EXPARSE_LOCKED

  Context& context_;
  const std::function<void()> post_;
  const Clock::time_point opened_ = Clock::now();
  std::atomic<bool> ended_ = false;  // It also cancels the request.
  std::atomic<bool> admitted_ = false;
  Intake::Ticket ticket_;

  Mutex mutex_;
  ControlSocket control_socket_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Region> region_ ABSL_GUARDED_BY(mutex_);
  Reservation region_memory_ ABSL_GUARDED_BY(mutex_);
  State state_ ABSL_GUARDED_BY(mutex_) = State::kIdle;
  Clock::time_point state_since_ ABSL_GUARDED_BY(mutex_) = opened_;
  std::optional<Method> call_ ABSL_GUARDED_BY(mutex_);  // Set while a call or stream is open.

  Clock::time_point deadline_ ABSL_GUARDED_BY(mutex_);
  RingReader reader_ ABSL_GUARDED_BY(mutex_){{}, 0};
  Buffer request_ ABSL_GUARDED_BY(mutex_);
  std::string_view request_view_ ABSL_GUARDED_BY(mutex_);
  Reservation request_memory_ ABSL_GUARDED_BY(mutex_);  // Until the engine counts it.
  absl::Status outcome_ ABSL_GUARDED_BY(mutex_);
  Reply reply_ ABSL_GUARDED_BY(mutex_);
  std::optional<RingWriter> writer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SHARED_MEMORY_CONNECTION_H_

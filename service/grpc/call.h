// The life of one gRPC call.

#ifndef EXPARSE_SERVICE_GRPC_CALL_H_
#define EXPARSE_SERVICE_GRPC_CALL_H_

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string_view>
#include <vector>

#include "core/base/mutex.h"
#include "service/grpc/call_table.h"
#include "service/grpc/standard_services.h"

namespace exparse {

// A call takes one request at a time: it reads, has it answered, and writes. So it holds at most
// one request or one response, however its client behaves, while the transport receives the next up
// to its window. A unary call is the same, once. It deletes itself when nothing of its own is
// pending.
class Call {
 public:
  using Clock = std::chrono::steady_clock;

  // How likely it is that a large request is arriving on a call, most likely first.
  enum class Suspicion : uint8_t { kUnknownSize, kAdmitted, kIdle };
  struct Arrival {
    Suspicion suspicion;
    Clock::time_point since;
  };

  ~Call();

  // Makes a call that waits for the next client.
  static void Accept(CallTable& table);
  // Handles an event from the completion queue.
  static void Dispatch(void* tag, bool ok);

  // These run on any thread, under the table's mutex. They pass over a call that is busy.
  // Acts if the call is silent, stalled or too old, or is a watch with news.
  void Sweep(Clock::time_point now, bool short_of_memory);
  // Nothing unless gRPC may be holding bytes of its next request.
  std::optional<Arrival> Arriving(Clock::time_point now);
  // Ends it, if that is still so, and frees those bytes.
  void Shed();

 private:
  enum class State : uint8_t { kBusy, kAwaitingIntake, kReading, kWriting, kWatching, kFinishing };

  struct Event {
    Call* call;
    void (Call::*handler)(bool ok);
  };

  explicit Call(CallTable& table);

#define EXPARSE_LOCKED ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_)
  void OnAccepted(bool ok) EXPARSE_LOCKED;
  void AwaitRequest() EXPARSE_LOCKED;
  void Read(bool ok) EXPARSE_LOCKED;
  void OnRead(bool ok) EXPARSE_LOCKED;
  void Submit() EXPARSE_LOCKED;
  void OnAnswered(absl::StatusOr<Reply> reply) EXPARSE_LOCKED;
  void AnswerStandard() EXPARSE_LOCKED;
  void Watch() EXPARSE_LOCKED;
  void Write(const grpc::ByteBuffer& response) EXPARSE_LOCKED;
  void OnWritten(bool ok) EXPARSE_LOCKED;
  // Finish lets the client have what was written before. Abort does not wait for that.
  void Finish(const absl::Status& status) EXPARSE_LOCKED;
  void Abort(const absl::Status& status) EXPARSE_LOCKED;
  void OnFinished(bool ok) EXPARSE_LOCKED;
  void OnDone(bool ok) EXPARSE_LOCKED;
  void SweepLocked(Clock::time_point now, bool short_of_memory) EXPARSE_LOCKED;
  // Why the stream should not take another request, if it should not.
  absl::Status ReasonToEnd(Clock::time_point now) const EXPARSE_LOCKED;
  void SetState(State state) EXPARSE_LOCKED;
#undef EXPARSE_LOCKED

  // Each pending operation holds a reference.
  void* Tag(Event& event);
  void Unref();

  CallTable& table_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Event accepted_{this, &Call::OnAccepted};
  Event admitted_{this, &Call::Read};
  Event read_{this, &Call::OnRead};
  Event written_{this, &Call::OnWritten};
  Event finished_{this, &Call::OnFinished};
  Event done_{this, &Call::OnDone};
  std::atomic<int> references_ = 0;
  std::atomic<bool> cancelled_ = false;
  Intake::Ticket ticket_;
  std::optional<grpc::Alarm> admission_;  // Set by the intake, under its lock.

  Mutex mutex_;
  const Route* route_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Set while the call counts as open.
  State state_ ABSL_GUARDED_BY(mutex_) = State::kBusy;
  Clock::time_point state_since_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point opened_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::StatusCode> outcome_ ABSL_GUARDED_BY(mutex_);
  grpc::ByteBuffer received_ ABSL_GUARDED_BY(mutex_);
  std::vector<grpc::Slice> slices_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string_view> pieces_ ABSL_GUARDED_BY(mutex_);
  std::optional<size_t> last_request_bytes_ ABSL_GUARDED_BY(mutex_);
  size_t response_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // For a health check: what it asked, and what it was last told.
  grpc::health::v1::HealthCheckRequest health_request_ ABSL_GUARDED_BY(mutex_);
  int health_sent_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_GRPC_CALL_H_

// The life of one Parse, ParseStream or RegisterConfig call.

#ifndef EXPARSE_SERVICE_PARSE_CALL_H_
#define EXPARSE_SERVICE_PARSE_CALL_H_

#include <grpcpp/alarm.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include "service/parse_service.h"

namespace exparse {

// A call takes one batch at a time: it waits for admission, reads, parses and
// writes. So it holds at most one request or one response, however its client
// behaves, while the transport receives the next request up to its window. A unary
// call is the same, once. It deletes itself when nothing of its own is pending.
class ParseService::Call {
 public:
  using Clock = std::chrono::steady_clock;

  // Makes a call that waits for the next client.
  static void Accept(ParseService& service);
  // Handles an event from the completion queue.
  static void Dispatch(void* tag, bool ok);

  // Runs on any thread, under the service's mutex.
  void Sweep(Clock::time_point now, Pressure pressure);

 private:
  enum class State : uint8_t { kBusy, kReading, kWriting, kFinishing };

  struct Event {
    Call* call;
    void (Call::*handler)(bool ok);
  };

  explicit Call(ParseService& service);
  ~Call();

  void OnAccepted(bool ok);
  void AwaitAdmission();
  void Read();
  void OnRead(bool ok);
  void Schedule(bool ok);
  void Parse(BatchHandler& handler, size_t max_threads);
  void Respond(const absl::Status& status, grpc::ByteBuffer response);
  void OnWritten(bool ok);
  void Finish(const absl::Status& status);
  void OnFinished(bool ok);
  void OnDone(bool ok);

  // Why the stream should not take another batch, if it should not.
  absl::Status ReasonToEnd(Clock::time_point now) const;
  void SetState(State state);
  // Each pending operation holds a reference.
  void* Tag(Event& event);
  void Unref();

  ParseService& service_;
  ServerState& server_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  std::optional<grpc::Alarm> retry_;
  Event accepted_{this, &Call::OnAccepted};
  Event read_{this, &Call::OnRead};
  Event retried_{this, &Call::Schedule};
  Event written_{this, &Call::OnWritten};
  Event finished_{this, &Call::OnFinished};
  Event done_{this, &Call::OnDone};
  std::atomic<int> references_ = 0;
  std::atomic<bool> cancelled_ = false;

  std::optional<Method> method_;  // Set while the call counts as open.
  absl::StatusCode outcome_ = absl::StatusCode::kCancelled;
  Clock::time_point opened_;
  Clock::time_point received_;
  grpc::ByteBuffer request_;
  size_t expected_request_bytes_ = 0;
  Reservation memory_;

  // Orders Sweep against the rest, which never runs on two threads at once.
  std::mutex mutex_;
  State state_ = State::kBusy;
  Clock::time_point state_since_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_PARSE_CALL_H_

#include "service/parse_call.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "service/log.h"
#include "service/response_writer.h"
#include "transport/channel.h"
#include "transport/grpc_status.h"

namespace exparse {
namespace {

using std::chrono::milliseconds;
using Seconds = std::chrono::duration<double>;

// A read that has taken this long is taken to be idle, and gives up its guess. So does
// any read, when others wait and the guesses have not come true.
constexpr milliseconds kIdleAfter(1000);
// A new stream may send nothing at all.
constexpr size_t kMaxFirstGuess = 2 * kMiB;
// When memory is short, a write is cut off once it falls behind this pace.
constexpr milliseconds kStalledAfter(1000);
constexpr double kSlowestReaderBytesPerSecond = 20e6;
// A stream's batch that finds too little memory tries again, for a while.
constexpr milliseconds kRetryEvery(20);
constexpr milliseconds kRetryFor(5000);

}  // namespace

ParseService::Call::Call(ParseService& service)
    : service_(service), server_(service.state_), memory_(server_.budget) {
  const std::lock_guard lock(service_.mutex_);
  service_.calls_.insert(this);
}

ParseService::Call::~Call() {
  if (method_) {
    server_.metrics.CountCall(*method_, outcome_);
    server_.metrics.open_calls.Decrement();
    --service_.open_calls_;
    service_.pollers_.RemoveDemand();
  }
}

void ParseService::Call::Accept(ParseService& service) {
  Call* call = new Call(service);
  // gRPC delivers this event only if a client comes. If none does, OnAccepted drops its reference.
  ++call->references_;
  call->context_.AsyncNotifyWhenDone(&call->done_);
  grpc::ServerCompletionQueue* queue = service.queue_.get();
  service.generic_.RequestCall(&call->context_, &call->stream_, queue, queue,
                               call->Tag(call->accepted_));
}

void ParseService::Call::Dispatch(void* tag, bool ok) {
  const Event event = *static_cast<Event*>(tag);
  (event.call->*event.handler)(ok);
  event.call->Unref();
}

void* ParseService::Call::Tag(Event& event) {
  ++references_;
  return &event;
}

void ParseService::Call::Unref() {
  if (--references_ > 0) return;
  ParseService& service = service_;
  memory_.Set(0);
  service.admission_.Poll();
  const std::lock_guard lock(service.mutex_);
  service.calls_.erase(this);
  delete this;
  if (service.calls_.empty()) service.call_ended_.notify_all();
}

void ParseService::Call::SetState(State state) {
  state_ = state;
  state_since_ = Clock::now();
}

void ParseService::Call::OnAccepted(bool ok) {
  if (!ok) {
    --references_;  // There will be no `done_`.
    return;
  }
  Accept(service_);
  if (context_.method() == kParseMethod) method_ = Method::kParse;
  if (context_.method() == kParseStreamMethod) method_ = Method::kParseStream;
  if (context_.method() == kRegisterConfigMethod) method_ = Method::kRegisterConfig;
  if (!method_) return Finish(absl::UnimplementedError("there is no such method"));
  opened_ = Clock::now();
  server_.metrics.open_calls.Increment();
  service_.pollers_.AddDemand();
  if (++service_.open_calls_ > server_.options.max_streams) {
    return Finish(OverloadError("max-streams", "too many calls and streams are open"));
  }
  expected_request_bytes_ = service_.admission_.typical_request_bytes();
  if (method_ == Method::kParseStream) {
    expected_request_bytes_ = std::min(expected_request_bytes_, kMaxFirstGuess);
    return AwaitAdmission();
  }
  if (service_.draining_) return Finish(ReasonToEnd(opened_));
  if (!service_.admission_.TryAdmit(memory_, expected_request_bytes_)) {
    return Finish(OverloadError("memory-budget", "too much memory is in use"));
  }
  Read();
}

absl::Status ParseService::Call::ReasonToEnd(Clock::time_point now) const {
  if (service_.draining_) return absl::UnavailableError("the server is shutting down");
  const double max_age = server_.options.max_connection_age;
  if (max_age > 0 && Seconds(now - opened_).count() > max_age) {
    return absl::UnavailableError("the stream has reached its maximum age; open another");
  }
  return absl::OkStatus();
}

void ParseService::Call::AwaitAdmission() {
  if (const absl::Status end = ReasonToEnd(Clock::now()); !end.ok()) return Finish(end);
  ++references_;
  service_.admission_.Admit(memory_, expected_request_bytes_, cancelled_, [this] {
    Read();
    Unref();
  });
}

void ParseService::Call::Read() {
  const std::lock_guard lock(mutex_);
  SetState(State::kReading);
  stream_.Read(&request_, Tag(read_));
}

void ParseService::Call::OnRead(bool ok) {
  {
    const std::lock_guard lock(mutex_);
    if (state_ == State::kFinishing)
      return;  // Sweep ended the stream, so this batch is not accepted.
    SetState(State::kBusy);
    received_ = state_since_;
  }
  if (!ok) {
    return Finish(method_ != Method::kParseStream
                      ? Refusal(v1::REASON_INVALID_REQUEST, "no request came")
                      : absl::OkStatus());
  }
  expected_request_bytes_ = request_.Length();
  memory_.Set(expected_request_bytes_);
  service_.admission_.ObserveRequest(expected_request_bytes_);
  server_.metrics.received_bytes.Increment(static_cast<double>(expected_request_bytes_));
  Schedule(true);
}

void ParseService::Call::Schedule(bool /*ok*/) {
  ++references_;
  service_.scheduler_.Submit([this](BatchHandler& handler, size_t max_threads) {
    Parse(handler, max_threads);
    Unref();
  });
}

void ParseService::Call::Parse(BatchHandler& handler, size_t max_threads) {
  const Seconds waited = Clock::now() - received_;
  grpc::ByteBuffer response;
  if (method_ == Method::kRegisterConfig) {
    const absl::Status status = handler.Register(request_, response);
    request_.Clear();
    return Respond(status, response);
  }
  const absl::Status status =
      cancelled_ ? absl::CancelledError("the call was cancelled")
                 : handler.Handle({request_, memory_, cancelled_, max_threads}, response);
  if (absl::IsResourceExhausted(status) && ErrorOf(status).reason() == v1::REASON_OVERLOADED) {
    service_.admission_.NoteShortage();
    if (method_ == Method::kParseStream && waited < kRetryFor) {
      memory_.Set(request_.Length());
      retry_.emplace().Set(service_.queue_.get(), std::chrono::system_clock::now() + kRetryEvery,
                           Tag(retried_));
      return;
    }
  }
  request_.Clear();
  server_.metrics.queue_seconds.Observe(waited.count());
  server_.metrics.batch_seconds.Observe(Seconds(Clock::now() - received_).count());
  server_.metrics.CountBatch(status.code());
  Respond(status, response);
}

void ParseService::Call::Respond(const absl::Status& status, grpc::ByteBuffer response) {
  if (!status.ok()) {
    if (method_ != Method::kParseStream || cancelled_) return Finish(status);
    server_.metrics.CountRefusal(status);
    response = ErrorResponse(status);
  }
  // A buffer may have a quarter more room than content.
  const size_t bytes = response.Length();
  memory_.Set(bytes + bytes / 4);
  server_.metrics.sent_bytes.Increment(static_cast<double>(bytes));
  const std::lock_guard lock(mutex_);
  SetState(State::kWriting);
  if (method_ == Method::kParseStream) return stream_.Write(response, Tag(written_));
  outcome_ = absl::StatusCode::kOk;
  stream_.WriteAndFinish(response, {}, grpc::Status::OK, Tag(finished_));
}

void ParseService::Call::OnWritten(bool ok) {
  {
    const std::lock_guard lock(mutex_);
    SetState(State::kBusy);
  }
  memory_.Set(0);
  ok ? AwaitAdmission() : Finish(absl::CancelledError("the client is gone"));
}

void ParseService::Call::Finish(const absl::Status& status) {
  server_.metrics.CountRefusal(status);
  memory_.Set(0);
  const std::lock_guard lock(mutex_);
  SetState(State::kFinishing);
  outcome_ = status.code();
  stream_.Finish(ToGrpc(status), Tag(finished_));
}

void ParseService::Call::OnFinished(bool ok) {
  const std::lock_guard lock(mutex_);
  SetState(State::kFinishing);
  if (!ok) outcome_ = absl::StatusCode::kCancelled;
}

void ParseService::Call::OnDone(bool /*ok*/) { cancelled_ = context_.IsCancelled(); }

void ParseService::Call::Sweep(Clock::time_point now, Pressure pressure) {
  const std::lock_guard lock(mutex_);
  const Seconds elapsed = now - state_since_;
  if (state_ == State::kReading) {
    if (elapsed > kIdleAfter || (pressure.budget_is_short && !pressure.memory_is_held))
      memory_.Set(0);
    if (method_ != Method::kParseStream) return;
    if (const absl::Status end = ReasonToEnd(now); !end.ok()) {
      SetState(State::kFinishing);
      outcome_ = end.code();
      stream_.Finish(ToGrpc(end), Tag(finished_));
    }
  } else if (state_ == State::kWriting && pressure.budget_is_short && !cancelled_ &&
             elapsed > kStalledAfter + Seconds(static_cast<double>(memory_.bytes()) /
                                               kSlowestReaderBytesPerSecond)) {
    cancelled_ = true;
    context_.TryCancel();
    server_.metrics.stalled_calls.Increment();
    Log(Severity::kWarning, "stalled_call_cancelled", {{"peer", context_.peer()}});
  }
}

}  // namespace exparse

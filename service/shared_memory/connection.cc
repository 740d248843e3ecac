#include "service/shared_memory/connection.h"

#include <sys/socket.h>

#include <utility>

#include "core/base/allowance.h"
#include "core/error.h"
#include "exparse/v1/service.pb.h"

namespace exparse {
namespace {

constexpr std::chrono::seconds kIdleLimitInDemand(1);
constexpr std::chrono::seconds kIntakeWait(2);

Reply ErrorReply(const absl::Status& status) {
  v1::ParseResponse response;
  *response.mutable_error() = ErrorOf(status);
  Reply reply;
  Allowance unlimited;
  const size_t size = response.ByteSizeLong();
  if (auto* out = reply.written.Extend<uint8_t>(size, unlimited))
    std::ignore = response.SerializeWithCachedSizesToArray(out);
  reply.pieces = {reply.written.view()};
  return reply;
}

}  // namespace

ShmServerConnection::ShmServerConnection(Context& context, ControlSocket control_socket,
                                         std::unique_ptr<Region> region, Reservation memory,
                                         std::function<void()> post)
    : context_(context),
      post_(std::move(post)),
      control_socket_(std::move(control_socket)),
      region_(std::move(region)),
      region_memory_(std::move(memory)),
      request_memory_(context.budget) {}

void ShmServerConnection::SetState(State state) {
  state_ = state;
  state_since_ = Clock::now();
}

void ShmServerConnection::OnEvent() {
  const MutexLock lock(mutex_);
  const auto on_control = [this](const ControlMessage& control)
                              ABSL_NO_THREAD_SAFETY_ANALYSIS { return OnControlMessage(control); };
  if (!ended_ && !(control_socket_.Receive(on_control) && Advance())) EndLocked();
}

bool ShmServerConnection::OnControlMessage(const ControlMessage& control) {
  switch (state_) {
    case State::kIdle: return StartRequest(control);
    case State::kAwaitingIntake:
    case State::kReceiving:
    case State::kRefusing:
      return control.kind == ControlMessage::kWritten && reader_.OnWritten(control.position);
    case State::kAnswering:
      return control.kind == ControlMessage::kTaken && writer_ &&
             writer_->OnTaken(control.position);
    case State::kParsing: break;
  }
  return false;
}

bool ShmServerConnection::StartRequest(const ControlMessage& control) {
  constexpr uint64_t kYearOfMicroseconds = uint64_t{1} << 45;
  const Clock::time_point now = Clock::now();
  reader_ = RingReader(region_->ring(), control.size);
  if ((control.kind != ControlMessage::kCall && control.kind != ControlMessage::kStreamBatch) ||
      !reader_.OnWritten(control.position) || IsRetiring(now)) {
    return false;
  }
  deadline_ =
      control.timeout_microseconds == 0 || control.timeout_microseconds > kYearOfMicroseconds
          ? Clock::time_point::max()
          : now + std::chrono::microseconds(control.timeout_microseconds);
  const std::string_view start(region_->ring().data(), control.position);
  absl::Status status;
  if (!call_) {
    call_ = control.kind == ControlMessage::kCall ? Method::kParse : Method::kParseStream;
    status = context_.api.OpenCall(*call_, start);
    if (!status.ok()) CloseCall(status.code());
  }
  if (status.ok()) {
    context_.metrics.shared_memory_batches.Increment();
    status = context_.api.CheckBatchSize(control.size, start);
  }
  const auto admit = [this] {
    admitted_ = true;
    post_();
  };
  admitted_ = false;
  if (!status.ok()) {
    Refuse(status);
  } else if (rules().Admit(ticket_, control.size, admit)) {
    StartReceiving();
  } else {
    SetState(State::kAwaitingIntake);
  }
  return true;
}

void ShmServerConnection::StartReceiving() {
  request_memory_.Add(reader_.size());
  Allowance unlimited;
  if (request_.Extend<char>(reader_.size(), unlimited) != nullptr)
    return SetState(State::kReceiving);
  Refuse(
      context_.api.Refuse(OverloadError("memory-budget", "there is no memory for this request")));
}

// The answer has to wait until the client has stopped writing to the ring.
void ShmServerConnection::Refuse(absl::Status status) {
  DropRequest();
  outcome_ = std::move(status);
  SetState(State::kRefusing);
}

void ShmServerConnection::DropRequest() {
  request_ = {};
  request_memory_.Release(SIZE_MAX);
  rules().Leave(ticket_);
}

bool ShmServerConnection::Advance() {
  if (state_ == State::kAwaitingIntake && admitted_) StartReceiving();
  if (state_ == State::kRefusing && reader_.writer_has_stopped())
    return Answer(absl::Status(outcome_));
  if (state_ == State::kReceiving) {
    if (!reader_.Read(request_.data(), control_socket_)) return false;
    if (reader_.done()) Submit();
  } else if (state_ == State::kAnswering && writer_) {
    if (!writer_->Write(control_socket_)) return false;
    if (!writer_->done()) return true;
    writer_.reset();
    reply_ = {};
    if (call_ == Method::kParse) CloseCall(outcome_.code());
    SetState(State::kIdle);
  }
  return true;
}

void ShmServerConnection::Submit() {
  SetState(State::kParsing);
  request_view_ = request_.view();
  const Method method = call_.value_or(Method::kParse);
  const Terms terms{
      .deadline = deadline_, .cancelled = &ended_, .patient = method == Method::kParseStream};
  request_memory_.Release(SIZE_MAX);
  context_.api.Submit(method, {&request_view_, 1}, terms,
                      [self = shared_from_this()](absl::StatusOr<Reply> reply) {
                        const MutexLock lock(self->mutex_);
                        self->DropRequest();
                        if (self->ended_) return self->CloseCall(absl::StatusCode::kCancelled);
                        if (!self->Answer(std::move(reply))) self->EndLocked();
                      });
}

bool ShmServerConnection::Answer(absl::StatusOr<Reply> reply) {
  outcome_ = reply.status();
  reply_ = reply.ok() ? *std::move(reply) : ErrorReply(outcome_);
  writer_.emplace(region_->ring(), reply_.pieces, ControlMessage{ControlMessage::kAnswer});
  SetState(State::kAnswering);
  return Advance();
}

void ShmServerConnection::CloseCall(absl::StatusCode outcome) {
  if (const std::optional<Method> method = std::exchange(call_, std::nullopt))
    context_.api.CloseCall(*method, outcome);
}

void ShmServerConnection::Sweep(Clock::time_point now, Demand demand) {
  if (!mutex_.try_lock()) return;
  if (!ended_ && !MayGoOn(now, demand)) {
    if (call_ == Method::kParseStream) CloseCall(absl::StatusCode::kUnavailable);
    EndLocked();
  }
  mutex_.unlock();
}

// A client that loses its connection sends its batch again, so none of this loses one.
bool ShmServerConnection::MayGoOn(Clock::time_point now, Demand demand) {
  const Clock::duration elapsed = now - state_since_;
  switch (state_) {
    case State::kIdle:
      if (rules().draining()) return false;
      // A client that has yet to copy its answer out would have to send the batch again.
      if (region_->in_use())
        return elapsed < CallRules::kSilenceLimit &&
               !CallRules::IsStalledReader(elapsed, region_->ring().size(), demand.memory);
      return elapsed < (demand.memory || demand.regions ? kIdleLimitInDemand : kRegionIdleLimit);
    case State::kAwaitingIntake:
      if (elapsed < kIntakeWait) return true;
      Refuse(context_.api.Refuse(CallRules::TooManyLargeRequests()));
      return Advance();
    case State::kReceiving:
    case State::kRefusing: return CallRules::KeepsPace(elapsed, reader_.taken());
    case State::kAnswering:
      if (!CallRules::IsStalledReader(elapsed, writer_ ? writer_->written() : 0,
                                      demand.memory || rules().draining()))
        return elapsed < CallRules::kSilenceLimit ||
               CallRules::KeepsPace(elapsed, writer_ ? writer_->written() : 0);
      rules().ReportStalledReader("shared memory");
      return false;
    case State::kParsing: break;
  }
  return true;
}

void ShmServerConnection::End() {
  const MutexLock lock(mutex_);
  if (!ended_) EndLocked();
}

void ShmServerConnection::EndLocked() {
  ended_ = true;
  // A request that is being parsed stays in place until it is answered.
  if (state_ != State::kParsing) {
    DropRequest();
    using Code = absl::StatusCode;
    const Code between_batches = IsRetiring(Clock::now()) ? Code::kUnavailable : Code::kOk;
    CloseCall(state_ == State::kIdle ? between_batches : Code::kCancelled);
  }
  writer_.reset();
  reply_ = {};
  // The last answer of a server that is stopping must stay for its client to take.
  if (!rules().draining() || !region_->in_use()) region_->Revoke();
  region_.reset();
  region_memory_ = {};
  // This causes an event, by which the front finds that the connection has ended.
  shutdown(control_socket_.socket(), SHUT_RDWR);
}

}  // namespace exparse

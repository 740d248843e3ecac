#include "service/shared_memory/session.h"

#include <sys/socket.h>

#include <utility>

#include "core/allowance.h"
#include "core/error.h"
#include "exparse/v1/service.pb.h"
#include "service/api/pace.h"
#include "service/process/log.h"

namespace exparse {
namespace {

constexpr std::chrono::seconds kPressedIdleLimit(1);
// A client that leaves an answer for this long is frozen, or so slow that a second parse is
// nothing.
constexpr std::chrono::seconds kUnreadLimit(25);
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

Session::Session(Context& context, Doorbell doorbell, std::unique_ptr<Region> region,
                 Reservation memory, std::function<void()> post)
    : context_(context),
      post_(std::move(post)),
      doorbell_(std::move(doorbell)),
      region_(std::move(region)),
      region_memory_(std::move(memory)),
      request_memory_(context.budget) {}

void Session::SetState(State state) {
  state_ = state;
  state_since_ = Clock::now();
}

void Session::OnEvent() {
  const MutexLock lock(mutex_);
  const auto on_bell = [this](const Bell& bell)
                           ABSL_NO_THREAD_SAFETY_ANALYSIS { return OnBell(bell); };
  if (!ended_ && !(doorbell_.Listen(on_bell) && Advance())) EndLocked();
}

bool Session::OnBell(const Bell& bell) {
  switch (state_) {
    case State::kIdle: return StartRequest(bell);
    case State::kAwaitingIntake:
    case State::kReceiving:
    case State::kRefusing: return bell.kind == Bell::kWritten && reader_.OnWritten(bell.position);
    case State::kAnswering:
      return bell.kind == Bell::kTaken && writer_ && writer_->OnTaken(bell.position);
    case State::kParsing: break;
  }
  return false;
}

bool Session::IsRetiring(Clock::time_point now) const {
  const std::chrono::duration<double> max_age(context_.options.max_connection_age);
  return context_.draining || (max_age.count() > 0 && now - opened_ > max_age);
}

bool Session::StartRequest(const Bell& bell) {
  constexpr uint64_t kYearOfMicroseconds = uint64_t{1} << 45;
  const Clock::time_point now = Clock::now();
  reader_ = RingReader(region_->ring(), bell.size);
  if ((bell.kind != Bell::kCall && bell.kind != Bell::kStreamBatch) ||
      !reader_.OnWritten(bell.position) || IsRetiring(now)) {
    return false;
  }
  deadline_ = bell.timeout_microseconds == 0 || bell.timeout_microseconds > kYearOfMicroseconds
                  ? Clock::time_point::max()
                  : now + std::chrono::microseconds(bell.timeout_microseconds);
  absl::Status status;
  if (!call_) {
    call_ = bell.kind == Bell::kCall ? Method::kParse : Method::kParseStream;
    status = context_.api.OpenCall();
    if (!status.ok()) CloseCall(status.code());
  }
  if (status.ok()) {
    context_.metrics.shared_memory_batches.Increment();
    status = context_.api.CheckBatchSize(bell.size);
  }
  const auto admit = [this] {
    admitted_ = true;
    post_();
  };
  admitted_ = false;
  if (!status.ok()) {
    Refuse(status);
  } else if (bell.size <= context_.budget.policy().small_request ||
             context_.api.intake().Enter(ticket_, bell.size, admit)) {
    StartReceiving();
  } else {
    SetState(State::kAwaitingIntake);
  }
  return true;
}

void Session::StartReceiving() {
  request_memory_.Add(reader_.size());
  Allowance unlimited;
  if (request_.Extend<char>(reader_.size(), unlimited) != nullptr)
    return SetState(State::kReceiving);
  Refuse(
      context_.api.Refuse(OverloadError("memory-budget", "there is no memory for this request")));
}

// The answer has to wait until the client has stopped writing to the ring.
void Session::Refuse(absl::Status status) {
  DropRequest();
  outcome_ = std::move(status);
  SetState(State::kRefusing);
}

void Session::DropRequest() {
  request_ = {};
  request_memory_.Release(SIZE_MAX);
  context_.api.intake().Leave(ticket_);
}

bool Session::Advance() {
  if (state_ == State::kAwaitingIntake && admitted_) StartReceiving();
  if (state_ == State::kRefusing && reader_.writer_has_stopped())
    return Answer(absl::Status(outcome_));
  if (state_ == State::kReceiving) {
    if (!reader_.Read(request_.data(), doorbell_)) return false;
    if (reader_.done()) Submit();
  } else if (state_ == State::kAnswering && writer_) {
    if (!writer_->Write(doorbell_)) return false;
    if (!writer_->done()) return true;
    writer_.reset();
    reply_ = {};
    if (call_ == Method::kParse) CloseCall(outcome_.code());
    SetState(State::kIdle);
  }
  return true;
}

void Session::Submit() {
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

bool Session::Answer(absl::StatusOr<Reply> reply) {
  outcome_ = reply.status();
  reply_ = reply.ok() ? *std::move(reply) : ErrorReply(outcome_);
  writer_.emplace(region_->ring(), reply_.pieces, Bell{Bell::kAnswer});
  SetState(State::kAnswering);
  return Advance();
}

void Session::CloseCall(absl::StatusCode outcome) {
  if (const std::optional<Method> method = std::exchange(call_, std::nullopt))
    context_.api.CloseCall(*method, outcome);
}

void Session::Sweep(Clock::time_point now, bool pressed) {
  if (!mutex_.try_lock()) return;
  if (!ended_ && !MayGoOn(now, pressed)) {
    if (call_ == Method::kParseStream) CloseCall(absl::StatusCode::kUnavailable);
    EndLocked();
  }
  mutex_.unlock();
}

// A client that loses its connection sends its batch again, so none of this loses one.
bool Session::MayGoOn(Clock::time_point now, bool pressed) {
  const Clock::duration elapsed = now - state_since_;
  switch (state_) {
    case State::kIdle:
      if (context_.draining) return false;
      if (pressed) return elapsed < kPressedIdleLimit;
      return elapsed < (region_->in_use() ? kUnreadLimit : kRegionIdleLimit);
    case State::kAwaitingIntake:
      if (elapsed < kIntakeWait) return true;
      Refuse(context_.api.Refuse(
          OverloadError("memory-budget", "too many large requests are arriving at once")));
      return Advance();
    case State::kReceiving:
    case State::kRefusing: return KeepsPace(elapsed, reader_.taken());
    case State::kAnswering:
      if (writer_ && KeepsPace(elapsed, writer_->written())) return true;
      if (!pressed && !context_.draining) return elapsed < kUnreadLimit;
      context_.metrics.stalled_calls.Increment();
      Log(Severity::kWarning, "stalled_call_cancelled", {{"peer", "shared memory"}});
      return false;
    case State::kParsing: break;
  }
  return true;
}

void Session::End() {
  const MutexLock lock(mutex_);
  if (!ended_) EndLocked();
}

void Session::EndLocked() {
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
  if (!context_.draining || !region_->in_use()) region_->Revoke();
  region_.reset();
  region_memory_ = {};
  shutdown(doorbell_.socket(), SHUT_RDWR);  // Which is an event, so that the front finds it ended.
}

}  // namespace exparse

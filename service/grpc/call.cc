#include "service/grpc/call.h"

#include <grpc/grpc.h>

#include <string>
#include <utility>

#include <grpc/grpc_security_constants.h>
#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "exparse/v1/service.pb.h"
#include "transport/channel.h"
#include "transport/grpc_status.h"
#include "transport/slices.h"

namespace exparse {
namespace {

using std::chrono::milliseconds;

// A stream that has sent nothing for this long is taken to be idle.
constexpr milliseconds kIdleAfter(1000);
// A request that fits the stream's window has arrived sooner than this.
constexpr milliseconds kPromptRead(3);
// For health and reflection.
constexpr size_t kMaxStandardRequestBytes = 4096;

Call::Clock::time_point SteadyDeadline(std::chrono::system_clock::time_point deadline) {
  const auto left = deadline - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? Call::Clock::time_point::max() : Call::Clock::now() + left;
}

Origin OriginOf(const grpc::ServerContext& context) {
  const auto text = [](grpc::string_ref value) { return std::string(value.data(), value.size()); };
  const auto metadata = [&](const char* key) {
    const auto found = context.client_metadata().find(key);
    return found == context.client_metadata().end() ? "" : text(found->second);
  };
  Origin origin{metadata(kCallerMetadata), metadata(kTraceparentMetadata)};
  const std::shared_ptr<const grpc::AuthContext> peer = context.auth_context();
  for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME}) {
    if (peer == nullptr || origin.is_certified) break;
    if (const auto names = peer->FindPropertyValues(property); !names.empty()) {
      origin.caller = text(names[0]);
      origin.is_certified = true;
    }
  }
  return origin;
}

}  // namespace

Call::Call(CallTable& table) : table_(table) { table_.Add(this); }

Call::~Call() {
  table_.rules().Leave(ticket_);
  if (route_ != nullptr) table_.Close(*route_, outcome_.value_or(absl::StatusCode::kCancelled));
}

void Call::Accept(CallTable& table) {
  Call* call = new Call(table);
  // gRPC delivers this event only if a client comes. If none does, OnAccepted drops its reference.
  call->context_.AsyncNotifyWhenDone(call->Tag(call->done_));
  grpc::ServerCompletionQueue* queue = &table.context().queue;
  table.context().service.RequestCall(&call->context_, &call->stream_, queue, queue,
                                      call->Tag(call->accepted_));
}

void Call::Dispatch(void* tag, bool ok) {
  const Event event = *static_cast<Event*>(tag);
  {
    const MutexLock lock(event.call->mutex_);
    (event.call->*event.handler)(ok);
  }
  event.call->Unref();
}

void* Call::Tag(Event& event) {
  ++references_;
  return &event;
}

// Sweep starts an operation only while another is pending, so a call at zero stays there.
void Call::Unref() {
  if (--references_ == 0) table_.Delete(this);
}

void Call::SetState(State state) {
  state_ = state;
  state_since_ = Clock::now();
}

void Call::OnAccepted(bool ok) {
  if (!ok) {
    --references_;  // There will be no `done_`.
    return;
  }
  Accept(table_);
  opened_ = Clock::now();
  route_ = Route::Find(context_.method());
  if (route_ == nullptr) return Finish(absl::UnimplementedError("there is no such method"));
  if (const absl::Status status = table_.Open(*route_, [this] { return OriginOf(context_); });
      !status.ok())
    return Finish(status);
  AwaitRequest();
}

absl::Status Call::ReasonToEnd(Clock::time_point now) const {
  return table_.rules().ReasonToEnd(route_->streaming ? now - opened_ : Clock::duration());
}

void Call::AwaitRequest() {
  // This thread holds the lock that the event will need, so the state is set before it comes.
  const auto wake = [this] {
    admission_.emplace().Set(&table_.context().queue, gpr_inf_past(GPR_CLOCK_MONOTONIC),
                             &admitted_);
  };
  if (table_.rules().Admit(ticket_, last_request_bytes_.value_or(0), wake)) return Read(true);
  ++references_;
  SetState(State::kAwaitingIntake);
}

void Call::Read(bool /*ok*/) {
  if (cancelled_) return Finish(absl::CancelledError("the client is gone"));
  if (const absl::Status end = ReasonToEnd(Clock::now()); !end.ok()) return Finish(end);
  SetState(State::kReading);
  stream_.Read(&received_, Tag(read_));
}

void Call::OnRead(bool ok) {
  if (state_ == State::kFinishing) return received_.Clear();  // Sweep has ended the stream.
  SetState(State::kBusy);
  if (!ok) {
    return Finish(route_->streaming ? absl::OkStatus()
                                    : Refusal(v1::REASON_INVALID_REQUEST, "no request came"));
  }
  last_request_bytes_ = received_.Length();
  route_->service == Route::Service::kParser ? Submit() : AnswerStandard();
  received_.Clear();
}

void Call::Submit() {
  slices_ = SlicesOf(received_);
  pieces_ = ViewsOf(slices_);
  const Terms terms{.deadline = SteadyDeadline(context_.deadline()),
                    .cancelled = &cancelled_,
                    .patient = route_->streaming};
  if (route_->method == Method::kParse || route_->streaming)
    table_.context().metrics.grpc_batches.Increment();
  ++references_;
  table_.context().api.Submit(
      route_->method, pieces_, terms,
      [this](absl::StatusOr<Reply> reply) {
        {
          const MutexLock lock(mutex_);
          OnAnswered(std::move(reply));
        }
        Unref();
      },
      [this] { return OriginOf(context_); });
}

void Call::OnAnswered(absl::StatusOr<Reply> reply) {
  if (reply.ok()) {
    Write(table_.Wrap(*std::move(reply)));
  } else if (!route_->streaming || cancelled_ || absl::IsDeadlineExceeded(reply.status())) {
    Finish(reply.status());
  } else {
    v1::ParseResponse response;
    *response.mutable_error() = ErrorOf(reply.status());
    Write(ToByteBuffer(response));
  }
  // Freeing the request can wait until the response is on its way.
  pieces_ = std::vector<std::string_view>();
  slices_ = std::vector<grpc::Slice>();
  table_.rules().Leave(ticket_);
}

void Call::AnswerStandard() {
  grpc::reflection::v1::ServerReflectionRequest reflection;
  const bool is_reflection = route_->service == Route::Service::kReflection;
  google::protobuf::MessageLite* request = &health_request_;
  if (is_reflection) request = &reflection;
  if (received_.Length() > kMaxStandardRequestBytes ||
      !request->ParseFromString(ToString(received_)))
    return Finish(
        Refusal(v1::REASON_INVALID_REQUEST, "the request is too long, or not valid protobuf"));
  if (is_reflection) return Write(ToByteBuffer(AnswerReflection(reflection)));
  Watch();
}

// A check is a watch that ends with its first answer.
void Call::Watch() {
  const bool ending = table_.rules().draining();
  const auto response = AnswerHealth(health_request_, table_.context().ready);
  if (route_->service == Route::Service::kHealthCheck &&
      response.status() == grpc::health::v1::HealthCheckResponse::SERVICE_UNKNOWN) {
    return Finish(absl::NotFoundError("there is no such service"));
  }
  if (std::exchange(health_sent_, response.status()) != response.status())
    return Write(ToByteBuffer(response));
  if (ending) return Finish(ReasonToEnd(Clock::now()));
  state_ = State::kWatching;
}

void Call::Write(const grpc::ByteBuffer& response) {
  SetState(State::kWriting);
  response_bytes_ = response.Length();
  if (route_->streaming || route_->service == Route::Service::kHealthWatch)
    return stream_.Write(response, Tag(written_));
  outcome_ = absl::StatusCode::kOk;
  stream_.WriteAndFinish(response, {}, grpc::Status::OK, Tag(finished_));
}

void Call::OnWritten(bool ok) {
  SetState(State::kBusy);
  if (!ok || cancelled_) return Finish(absl::CancelledError("the client is gone"));
  route_->streaming ? AwaitRequest() : Watch();
}

void Call::Finish(const absl::Status& status) {
  SetState(State::kFinishing);
  table_.rules().Leave(ticket_);
  if (!outcome_ && !cancelled_) outcome_ = status.code();
  // It shares its code with an overload, which a client's retry policy would repeat.
  if (ErrorReason(status) == v1::REASON_LIMIT)
    context_.AddTrailingMetadata("grpc-retry-pushback-ms", "-1");
  stream_.Finish(ToGrpc(status), Tag(finished_));
}

void Call::Abort(const absl::Status& status) {
  cancelled_ = true;
  outcome_ = status.code();
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(status.code()),
                               std::string(status.message()).c_str(), nullptr);
}

void Call::OnFinished(bool ok) {
  SetState(State::kFinishing);
  if (!ok && outcome_ == absl::StatusCode::kOk) outcome_.reset();
}

void Call::OnDone(bool /*ok*/) {
  if (!context_.IsCancelled()) return;
  cancelled_ = true;
  if (state_ == State::kAwaitingIntake) table_.rules().Leave(ticket_);
  if (state_ == State::kWatching) SetState(State::kFinishing);
}

void Call::Sweep(Clock::time_point now, bool short_of_memory) {
  if (!mutex_.try_lock()) return;
  if (!cancelled_) SweepLocked(now, short_of_memory);
  mutex_.unlock();
}

void Call::SweepLocked(Clock::time_point now, bool short_of_memory) {
  const Clock::duration elapsed = now - state_since_;
  if (state_ == State::kWatching) {
    Watch();
  } else if (state_ == State::kAwaitingIntake) {
    if (!ReasonToEnd(now).ok()) table_.rules().Leave(ticket_);
  } else if (state_ == State::kReading && route_->streaming) {
    if (!CallRules::KeepsItsPlace(elapsed, last_request_bytes_.value_or(0)))
      table_.rules().Leave(ticket_);
    if (const absl::Status end = ReasonToEnd(now); !end.ok()) Finish(end);
  } else if (state_ == State::kReading && elapsed > CallRules::kSilenceLimit) {
    Abort(absl::DeadlineExceededError(absl::StrCat("the request did not arrive within ",
                                                   CallRules::kSilenceLimit.count(), " seconds")));
  } else if (state_ == State::kWriting &&
             CallRules::IsStalledReader(elapsed, response_bytes_, short_of_memory)) {
    Abort(absl::CancelledError("the client is not reading, and its response's memory is needed"));
    table_.rules().ReportStalledReader(context_.peer());
  }
}

std::optional<Call::Arrival> Call::Arriving(Clock::time_point now) {
  if (!mutex_.try_lock()) return std::nullopt;
  std::optional<Arrival> arrival;
  const Clock::duration elapsed = now - state_since_;
  if (!cancelled_ && elapsed > kPromptRead) {
    // A stream that is not reading has only its window, but there may be very many.
    if (state_ == State::kAwaitingIntake || state_ == State::kWriting)
      arrival = {Suspicion::kIdle, state_since_};
    if (state_ == State::kReading) {
      const bool large = table_.rules().IsLarge(last_request_bytes_.value_or(0));
      const bool is_new = !route_->streaming || (!last_request_bytes_ && elapsed < kIdleAfter);
      arrival = {large ? Suspicion::kAdmitted : Suspicion::kIdle, state_since_};
      if (is_new) arrival->suspicion = Suspicion::kUnknownSize;
    }
  }
  mutex_.unlock();
  return arrival;
}

void Call::Shed() {
  if (!mutex_.try_lock()) return;
  if (!cancelled_ && state_ != State::kBusy && state_ != State::kFinishing) {
    Abort(table_.context().api.Refuse(CallRules::TooManyLargeRequests()));
  }
  mutex_.unlock();
}

}  // namespace exparse

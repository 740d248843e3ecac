#include "clients/cpp/shm_connection.h"

#include <sys/socket.h>

#include <algorithm>

#include "core/base/allowance.h"
#include "core/parse_options.h"

namespace exparse {

void ShmConnection::Start(Pieces request, ControlMessage::Kind kind, Clock::time_point deadline) {
  request_ = request;
  kind_ = kind;
  deadline_ = deadline;
  state_ = State::kSending;
  if (is_inherited() || !Move()) state_ = State::kLost;
}

void ShmConnection::Advance() {
  if (state_ != State::kSending && state_ != State::kAwaiting) return;
  const auto on_control = [this](const ControlMessage& control) {
    return OnControlMessage(control);
  };
  if (is_inherited() || !control_socket_.Receive(on_control, region_ ? nullptr : &offered_) ||
      !Move())
    state_ = std::max(state_, State::kLost);
  if (state_ == State::kSending && Clock::now() >= due()) state_ = State::kRefused;
}

bool ShmConnection::OnControlMessage(const ControlMessage& control) {
  if (region_ == nullptr) {
    if (control.kind == ControlMessage::kOffer)
      region_ = Region::Map(std::exchange(offered_, Descriptor()));
    if (region_ == nullptr) state_ = State::kRefused;
    return region_ != nullptr;
  }
  if (reader_)
    return control.kind == ControlMessage::kWritten && reader_->OnWritten(control.position);
  if (!writer_) return false;
  if (control.kind == ControlMessage::kTaken) return writer_->OnTaken(control.position);
  // A refusal may come before the whole request is sent.
  writer_.reset();
  state_ = State::kAwaiting;
  Allowance allowance;
  return control.kind == ControlMessage::kAnswer && control.size <= kMaxOutputBytes &&
         answer_.Extend<char>(control.size, allowance) != nullptr &&
         reader_.emplace(region_->ring(), control.size).OnWritten(control.position);
}

bool ShmConnection::Move() {
  if (region_ == nullptr) return true;
  if (reader_) {
    if (!reader_->Read(answer_.data(), control_socket_)) return false;
    if (!reader_->done()) return true;
    reader_.reset();
    if (region_->revoked()) return false;
    region_->set_in_use(false);
    has_answered_ = true;
    state_ = State::kAnswered;
    return true;
  }
  if (!writer_) {
    if (region_->revoked()) return false;
    region_->set_in_use(true);
    const auto left = std::chrono::ceil<std::chrono::microseconds>(deadline_ - Clock::now());
    writer_.emplace(region_->ring(), request_,
                    ControlMessage{.kind = kind_,
                                   .timeout_microseconds =
                                       static_cast<uint64_t>(std::max<int64_t>(left.count(), 1))});
  }
  if (!writer_->Write(control_socket_)) return false;
  if (writer_->done()) state_ = State::kAwaiting;
  return true;
}

Buffer ShmConnection::TakeAnswer() {
  state_ = State::kIdle;
  last_used_ = Clock::now();
  return std::move(answer_);
}

void ShmConnection::Shut() const {
  if (!is_inherited()) shutdown(socket(), SHUT_RDWR);
}

}  // namespace exparse

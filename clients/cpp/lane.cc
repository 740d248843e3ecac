#include "clients/cpp/lane.h"

#include <sys/socket.h>

#include <algorithm>

#include "core/allowance.h"
#include "core/parse_options.h"

namespace exparse {

void Lane::Start(Pieces request, Bell::Kind kind, Clock::time_point deadline) {
  request_ = request;
  kind_ = kind;
  deadline_ = deadline;
  state_ = State::kSending;
  if (is_inherited() || !Move()) state_ = State::kLost;
}

void Lane::Advance() {
  if (state_ != State::kSending && state_ != State::kAwaiting) return;
  const auto on_bell = [this](const Bell& bell) { return OnBell(bell); };
  if (is_inherited() || !doorbell_.Listen(on_bell, region_ ? nullptr : &offered_) || !Move())
    state_ = std::max(state_, State::kLost);
  if (state_ == State::kSending && Clock::now() >= due()) state_ = State::kRefused;
}

bool Lane::OnBell(const Bell& bell) {
  if (region_ == nullptr) {
    if (bell.kind == Bell::kOffer) region_ = Region::Map(std::exchange(offered_, Descriptor()));
    if (region_ == nullptr) state_ = State::kRefused;
    return region_ != nullptr;
  }
  if (reader_) return bell.kind == Bell::kWritten && reader_->OnWritten(bell.position);
  if (!writer_) return false;
  if (bell.kind == Bell::kTaken) return writer_->OnTaken(bell.position);
  // A refusal may come before the whole request is sent.
  writer_.reset();
  state_ = State::kAwaiting;
  Allowance allowance;
  return bell.kind == Bell::kAnswer && bell.size <= kMaxOutputBytes &&
         answer_.Extend<char>(bell.size, allowance) != nullptr &&
         reader_.emplace(region_->ring(), bell.size).OnWritten(bell.position);
}

bool Lane::Move() {
  if (region_ == nullptr) return true;
  if (reader_) {
    if (!reader_->Read(answer_.data(), doorbell_)) return false;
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
    writer_.emplace(
        region_->ring(), request_,
        Bell{.kind = kind_,
             .timeout_microseconds = static_cast<uint64_t>(std::max<int64_t>(left.count(), 1))});
  }
  if (!writer_->Write(doorbell_)) return false;
  if (writer_->done()) state_ = State::kAwaiting;
  return true;
}

Buffer Lane::TakeAnswer() {
  state_ = State::kIdle;
  last_used_ = Clock::now();
  return std::move(answer_);
}

void Lane::Shut() const {
  if (!is_inherited()) shutdown(socket(), SHUT_RDWR);
}

}  // namespace exparse

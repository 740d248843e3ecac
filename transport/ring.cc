#include "transport/ring.h"

#include <algorithm>
#include <cstring>

namespace exparse {
namespace {

// How many bytes to copy before telling the peer, from `position` on and up to `end`. A control
// message costs about as much as copying 64 KiB.
size_t NextStep(size_t ring_bytes, size_t position, size_t end) {
  constexpr size_t kStep = size_t{128} << 10;
  return std::min(
      {kStep, (ring_bytes + 1) / 2, end - position, ring_bytes - position % ring_bytes});
}

}  // namespace

bool RingWriter::Write(ControlSocket& control_socket) {
  const size_t end = std::min(size_, taken_ + ring_.size());
  while (written() < end || next_control_.kind != ControlMessage::kWritten) {
    message_.Read(NextStep(ring_.size(), written(), end), &ring_[written() % ring_.size()]);
    next_control_.size = size_;
    next_control_.position = written();
    if (!control_socket.Send(std::exchange(next_control_, {ControlMessage::kWritten})))
      return false;
  }
  return true;
}

bool RingWriter::OnTaken(uint64_t position) {
  if (position <= taken_ || position > written()) return false;
  taken_ = position;
  return true;
}

bool RingReader::OnWritten(uint64_t position) {
  if (position < written_ || position > size_ || position - told_ > ring_.size()) return false;
  written_ = position;
  return true;
}

bool RingReader::Read(char* message, ControlSocket& control_socket) {
  while (taken_ < written_) {
    const size_t step = NextStep(ring_.size(), taken_, written_);
    std::memcpy(message + taken_, &ring_[taken_ % ring_.size()], step);
    taken_ += step;
    // A writer that has room for the rest is told no more. So no control message outlives its
    // message.
    if (size_ - told_ <= ring_.size()) continue;
    told_ = taken_;
    if (!control_socket.Send({ControlMessage::kTaken, told_})) return false;
  }
  return true;
}

}  // namespace exparse

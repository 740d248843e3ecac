#include "service/api/intake.h"

#include <cassert>
#include <utility>

namespace exparse {

bool Intake::Enter(Ticket& ticket, size_t bytes, std::function<void()> wake) {
  const MutexLock lock(mutex_);
  assert(ticket.bytes_ == 0);
  ticket.bytes_ = bytes;
  if (waiting_.empty() && Fits(bytes)) {
    inside_ += bytes;
    return true;
  }
  ticket.wake_ = std::move(wake);
  waiting_.push_back(&ticket);
  return false;
}

void Intake::Leave(Ticket& ticket) {
  const MutexLock lock(mutex_);
  if (ticket.wake_) {
    waiting_.remove(&ticket);
    std::exchange(ticket.wake_, {})();
  } else {
    inside_ -= ticket.bytes_;
  }
  ticket.bytes_ = 0;
  for (; !waiting_.empty() && Fits(waiting_.front()->bytes_); waiting_.pop_front()) {
    inside_ += waiting_.front()->bytes_;
    std::exchange(waiting_.front()->wake_, {})();
  }
}

}  // namespace exparse

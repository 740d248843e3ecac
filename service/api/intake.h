// Decides when a large request may be received.

#ifndef EXPARSE_SERVICE_API_INTAKE_H_
#define EXPARSE_SERVICE_API_INTAKE_H_

#include <cstddef>
#include <functional>
#include <list>

#include "core/base/mutex.h"

namespace exparse {

// A front enters with a request's size before it takes the bytes, and its client is held back until
// then. gRPC tells a message's size only when all of it is in memory, so there a stream enters with
// the size of its last request. Thread-safe.
class Intake {
 public:
  // A request's place. It must leave before it is destroyed.
  class Ticket {
    friend class Intake;
    size_t bytes_ = 0;
    std::function<void()> wake_;  // Set while it waits.
  };

  // Requests may have entered with `limit` bytes in all, or one with any number.
  explicit Intake(size_t limit) : limit_(limit) {}

  // True if it has entered. If not, `wake` is called once it has, or has left, in order of arrival.
  // That happens on any thread and under a lock, so it may only post an event.
  bool Enter(Ticket& ticket, size_t bytes, std::function<void()> wake);
  // Does nothing to a ticket that is neither inside nor waiting.
  void Leave(Ticket& ticket);

 private:
  bool Fits(size_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return inside_ == 0 || inside_ + bytes <= limit_;
  }

  const size_t limit_;
  Mutex mutex_;  // Also guards the tickets.
  size_t inside_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_INTAKE_H_

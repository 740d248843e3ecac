// What the server asks of each transport.

#ifndef EXPARSE_SERVICE_API_FRONT_H_
#define EXPARSE_SERVICE_API_FRONT_H_

#include <chrono>

namespace exparse {

// A front moves bytes between its clients and the Api, by the rules in call_rules.h. These methods
// are for the server's main thread.
class Front {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Front() = default;

  // Called at least every 50 ms. Ends the calls and connections that are silent, stalled or too
  // old.
  virtual void Sweep(Clock::time_point now, bool short_of_memory) = 0;
  // Frees memory that the budget cannot see, for a front that has any. `urgency` is from 1 to 3.
  virtual void Shed(int /*urgency*/) {}
  // Takes no more connections. The calls end by CallRules::ReasonToEnd, and those that remain at
  // `deadline` are cancelled. Sweeps go on until the front has drained.
  virtual void Drain(Clock::time_point deadline) = 0;
  virtual bool drained() const = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_FRONT_H_

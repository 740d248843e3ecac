// Waits for a peer that is about to answer, without going to sleep.

#ifndef EXPARSE_TRANSPORT_SPINNER_H_
#define EXPARSE_TRANSPORT_SPINNER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace exparse {

// Waking a CPU that has gone idle takes longer than a small batch does, most of all in a virtual
// machine, and the thread may come back on another CPU with a cold cache. So a thread that expects
// a control message looks for it for a moment first. Each time that is in vain, it lets twice as
// many waits go by before it tries again. That makes it nearly free when calls are far apart, or
// when the peer needs this very CPU. For one thread at a time.
class Spinner {
 public:
  using Clock = std::chrono::steady_clock;

  // True if ready() became true. If not, the caller must block.
  template <typename Ready>
  bool Spin(Ready ready, Clock::time_point until = Clock::time_point::max()) {
    if (to_skip_ > 0) {
      --to_skip_;
      return false;
    }
    if (ready()) return true;
    const Clock::time_point give_up = Clock::now() + kLongest;
    if (until < give_up) return false;
    while (Clock::now() < give_up) {
      Rest();
      if (!ready()) continue;
      penalty_ /= 2;
      return true;
    }
    to_skip_ = penalty_;
    penalty_ = std::min(2 * penalty_ + 1, kMostSkipped);
    return false;
  }

 private:
  // For about half a microsecond, leaves the core to its other hardware thread.
  static void Rest() {
#ifdef __x86_64__
    for (int i = 0; i < 32; ++i) __builtin_ia32_pause();
#endif
  }

  static constexpr std::chrono::microseconds kLongest{200};
  static constexpr uint32_t kMostSkipped = 255;

  uint32_t to_skip_ = 0;
  uint32_t penalty_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_SPINNER_H_

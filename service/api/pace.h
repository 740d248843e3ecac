// When a peer counts as stalled.

#ifndef EXPARSE_SERVICE_API_PACE_H_
#define EXPARSE_SERVICE_API_PACE_H_

#include <chrono>
#include <cstddef>

namespace exparse {

// True if `elapsed` is no more than a healthy peer could take to send or read `bytes`.
inline bool KeepsPace(std::chrono::duration<double> elapsed, size_t bytes) {
  constexpr double kPauseSeconds = 1;
  constexpr double kSlowestBytesPerSecond = 20e6;
  return elapsed.count() <= kPauseSeconds + static_cast<double>(bytes) / kSlowestBytesPerSecond;
}

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_PACE_H_

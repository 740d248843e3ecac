// A progress bar on standard error.

#ifndef EXPARSE_CLI_PROGRESS_H_
#define EXPARSE_CLI_PROGRESS_H_

#include <chrono>
#include <cstdint>

namespace exparse {

// It appears only on a terminal, and only once a run has proved long. It erases
// itself at the end.
class Progress {
 public:
  explicit Progress(bool wanted);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // A `fraction` of zero is unknown, and leaves just the count.
  void Update(double fraction, uint64_t records);

 private:
  const bool enabled_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace exparse

#endif  // EXPARSE_CLI_PROGRESS_H_

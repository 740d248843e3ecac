// A progress bar for a terminal.

#ifndef EXPARSE_ANALYSIS_REPORT_PROGRESS_H_
#define EXPARSE_ANALYSIS_REPORT_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <cstdio>

#include "analysis/pass.h"

namespace exparse {

// It appears only once a run has proved long, and erases itself at the end.
class ProgressBar {
 public:
  // It draws nothing if `terminal` is null, or is not a terminal.
  explicit ProgressBar(std::FILE* terminal);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // A `fraction` of zero is unknown, and leaves just the count.
  void Update(double fraction, uint64_t records);

 private:
  std::FILE* const terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

// Sets `inputs.progress` to draw such a bar, which lasts as long as any copy of `inputs`.
void ShowProgress(Inputs& inputs, std::FILE* terminal);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_REPORT_PROGRESS_H_

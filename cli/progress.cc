#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"

namespace exparse {
namespace {

constexpr std::chrono::milliseconds kFirstDrawAfter(500);
constexpr std::chrono::milliseconds kDrawEvery(100);
constexpr int kWidth = 30;
constexpr char kEraseLine[] = "\r\x1b[K";

}  // namespace

Progress::Progress(bool wanted)
    : enabled_(wanted && isatty(STDERR_FILENO) != 0),
      next_draw_(std::chrono::steady_clock::now() + kFirstDrawAfter) {}

Progress::~Progress() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void Progress::Update(double fraction, uint64_t records) {
  if (!enabled_ || std::chrono::steady_clock::now() < next_draw_) return;
  next_draw_ = std::chrono::steady_clock::now() + kDrawEvery;
  drawn_ = true;
  fraction = std::min(fraction, 1.0);
  const std::string filled(static_cast<size_t>(fraction * kWidth), '#');
  const std::string bar =
      fraction > 0 ? absl::StrFormat("[%-*s] %3.0f%%  ", kWidth, filled, 100 * fraction) : "";
  absl::FPrintF(stderr, "%s%s%d records", kEraseLine, bar, records);
}

}  // namespace exparse

#include "analysis/report/progress.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"

namespace exparse {
namespace {

class CountingReader : public ByteReader {
 public:
  CountingReader(std::unique_ptr<ByteReader> file, std::shared_ptr<std::atomic<uint64_t>> count)
      : file_(std::move(file)), count_(std::move(count)) {}

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    absl::StatusOr<size_t> read = file_->Read(position, out, size);
    *count_ += read.value_or(0);
    return read;
  }

 private:
  const std::unique_ptr<ByteReader> file_;
  const std::shared_ptr<std::atomic<uint64_t>> count_;
};

constexpr std::chrono::milliseconds kFirstDrawAfter(500);
constexpr std::chrono::milliseconds kDrawEvery(100);
constexpr int kWidth = 30;
constexpr char kEraseLine[] = "\r\x1b[K";

}  // namespace

ProgressBar::ProgressBar(std::FILE* terminal)
    : terminal_(terminal != nullptr && isatty(fileno(terminal)) != 0 ? terminal : nullptr),
      next_draw_(std::chrono::steady_clock::now() + kFirstDrawAfter) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs(kEraseLine, terminal_);
}

void ProgressBar::Update(double fraction, uint64_t records) {
  if (terminal_ == nullptr || std::chrono::steady_clock::now() < next_draw_) return;
  next_draw_ = std::chrono::steady_clock::now() + kDrawEvery;
  drawn_ = true;
  fraction = std::min(fraction, 1.0);
  const std::string filled(static_cast<size_t>(fraction * kWidth), '#');
  const std::string bar =
      fraction > 0 ? absl::StrFormat("[%-*s] %3.0f%%  ", kWidth, filled, 100 * fraction) : "";
  absl::FPrintF(terminal_, "%s%s%d records", kEraseLine, bar, records);
}

void ShowProgress(Inputs& inputs, std::FILE* terminal) {
  const auto bytes_read = std::make_shared<std::atomic<uint64_t>>(0);
  // It is infinite if any size is unknown, as a pipe's is, or if only some bytes will be read.
  double total_bytes = inputs.sample ? std::numeric_limits<double>::infinity() : 0;
  for (Source& source : inputs.sources) {
    total_bytes +=
        source.size ? static_cast<double>(*source.size) : std::numeric_limits<double>::infinity();
    if (source.read_range) {
      source.read_range = [bytes_read, read = source.read_range](uint64_t position, size_t size) {
        *bytes_read += size;
        return read(position, size);
      };
    }
    source.open = [bytes_read, open = source.open](const ShouldStop& stop) {
      return std::make_unique<CountingReader>(open(stop), bytes_read);
    };
  }
  inputs.progress = [=, bar = std::make_shared<ProgressBar>(terminal)](uint64_t records) {
    bar->Update(static_cast<double>(*bytes_read) / std::max(total_bytes, 1.0), records);
  };
}

}  // namespace exparse

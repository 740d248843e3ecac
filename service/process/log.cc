#include "service/process/log.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/mutex.h"
#include "core/base/text.h"

namespace exparse {
namespace {

constexpr std::array<const char*, 3> kSeverityNames = {"info", "warning", "error"};
constexpr size_t kMaxValueBytes = 1000;
constexpr double kBurstLines = 20;
constexpr double kLinesPerSecond = 1;

struct RateLimit {
  double tokens = kBurstLines;
  absl::Time refilled = absl::Now();
  uint64_t dropped = 0;

  bool Admit(absl::Time now) {
    const double elapsed = std::max(0.0, absl::ToDoubleSeconds(now - std::exchange(refilled, now)));
    tokens = std::min(kBurstLines, tokens + elapsed * kLinesPerSecond);
    if (tokens < 1) return false;
    --tokens;
    return true;
  }
};

class Logger {
 public:
  static Logger& Get() {
    static auto* const logger = new Logger;  // Libraries may log during exit.
    return *logger;
  }

  // How many lines of this event were dropped since the last, or nothing to drop this one too.
  std::optional<uint64_t> Admit(const char* event, absl::Time now) {
    const MutexLock lock(mutex_);
    RateLimit& limit = limits_[event];
    if (limit.Admit(now)) return std::exchange(limit.dropped, 0);
    ++limit.dropped;
    return std::nullopt;
  }

  void Queue(std::string line) {
    constexpr size_t kMaxQueuedBytes = size_t{64} << 10;
    const MutexLock lock(mutex_);
    if (queued_bytes_ + line.size() > kMaxQueuedBytes) {
      ++dropped;
      return;
    }
    queued_bytes_ += line.size();
    lines_.push_back(std::move(line));
    changed_.NotifyAll();
  }

  void Flush() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
    const MutexLock lock(mutex_);
    while (queued_bytes_ > 0 && changed_.WaitUntil(mutex_, deadline)) {
    }
  }

  std::atomic<bool> json = false;
  std::atomic<uint64_t> dropped = 0;

 private:
  Logger() {
    // The thread may start before the server has chosen who takes signals.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    std::thread([this] { WriteLines(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // Not through stdio, whose lock a blocked write would keep from exit().
  static bool Write(std::string_view line) {
    while (!line.empty()) {
      const ssize_t count = write(STDERR_FILENO, line.data(), line.size());
      if (count < 0 && errno != EAGAIN) return false;
      pollfd writable = {STDERR_FILENO, POLLOUT, 0};
      if (count < 0) poll(&writable, 1, -1);
      line.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    }
    return true;
  }

  [[noreturn]] void WriteLines() {
    const MutexLock lock(mutex_);
    while (true) {
      while (lines_.empty()) changed_.Wait(mutex_);
      const std::string line = std::move(lines_.front());
      lines_.pop_front();
      mutex_.unlock();
      if (!Write(line)) ++dropped;
      mutex_.lock();
      queued_bytes_ -= line.size();
      changed_.NotifyAll();
    }
  }

  Mutex mutex_;
  CondVar changed_;
  std::map<std::string_view, RateLimit> limits_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> lines_ ABSL_GUARDED_BY(mutex_);
  size_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // With the line being written.
};

// Text goes in JSON's quotes unless it is plainly one word.
std::string TextValue(const std::string& value) {
  const bool bare = !value.empty() && std::all_of(value.begin(), value.end(), [](char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '=' && c != '\\';
  });
  return bare ? value : Printable(nlohmann::json(value).dump());
}

}  // namespace

void SetLogFormat(bool json) { Logger::Get().json = json; }

void FlushLog() { Logger::Get().Flush(); }

uint64_t DroppedLogLines() { return Logger::Get().dropped; }

void Log(Severity severity, const char* event, LogFields fields) {
  Logger& logger = Logger::Get();
  const absl::Time now = absl::Now();
  const std::optional<uint64_t> dropped = logger.Admit(event, now);
  if (!dropped) return;
  if (*dropped > 0) fields.emplace_back("dropped_lines", absl::StrCat(*dropped));

  const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone());
  const char* level = kSeverityNames[static_cast<size_t>(severity)];
  nlohmann::ordered_json object = {{"time", time}, {"level", level}, {"event", event}};
  std::string text = absl::StrCat(time, " ", level, " ", event);
  for (const auto& [name, raw] : fields) {
    const std::string value = Abridge(raw, kMaxValueBytes);
    object[name] = value;
    absl::StrAppend(&text, " ", name, "=", TextValue(value));
  }
  logger.Queue((logger.json ? Printable(object.dump()) : text) + "\n");
}

}  // namespace exparse

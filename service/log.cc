#include "service/log.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/text.h"

// gRPC and protobuf moved from loggers of their own to Abseil's.
#if __has_include("absl/log/log_sink_registry.h")
#define EXPARSE_LIBRARIES_LOG_BY_ABSEIL 1
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#else
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#endif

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

struct Logger {
  std::mutex mutex;
  bool json = false;
  std::map<std::string_view, RateLimit> limits;
};

Logger& TheLogger() {
  static auto* const logger = new Logger;  // Libraries may log during exit.
  return *logger;
}

// Text goes in JSON's quotes unless it is plainly one word.
std::string TextValue(const std::string& value) {
  const bool bare = !value.empty() && std::all_of(value.begin(), value.end(), [](char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '=' && c != '\\';
  });
  return bare ? value : nlohmann::json(value).dump();
}

void LogLibrary(std::string message) {
  Log(Severity::kWarning, "library", {{"message", std::move(message)}});
}

#ifdef EXPARSE_LIBRARIES_LOG_BY_ABSEIL
void CaptureLibraryLogs() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      if (entry.log_severity() > absl::LogSeverity::kInfo)
        LogLibrary(std::string(entry.text_message()));
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);
}
#else
void CaptureLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* args) { LogLibrary(args->message); });
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel, const char*, int,
                                     const std::string& message) { LogLibrary(message); });
}
#endif

}  // namespace

void StartLogging(bool json) {
  TheLogger().json = json;
  CaptureLibraryLogs();
}

void Log(Severity severity, const char* event, LogFields fields) {
  Logger& logger = TheLogger();
  const absl::Time now = absl::Now();
  {
    const std::lock_guard lock(logger.mutex);
    RateLimit& limit = logger.limits[event];
    if (!limit.Admit(now)) {
      ++limit.dropped;
      return;
    }
    if (limit.dropped > 0)
      fields.emplace_back("dropped_lines", absl::StrCat(std::exchange(limit.dropped, 0)));
  }

  const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", now, absl::UTCTimeZone());
  const char* level = kSeverityNames[static_cast<size_t>(severity)];
  nlohmann::ordered_json object = {{"time", time}, {"level", level}, {"event", event}};
  std::string text = absl::StrCat(time, " ", level, " ", event);
  for (const auto& [name, raw] : fields) {
    const std::string value = Abridge(raw, kMaxValueBytes);
    object[name] = value;
    absl::StrAppend(&text, " ", name, "=", TextValue(value));
  }
  std::fputs(((logger.json ? object.dump() : text) + "\n").c_str(), stderr);
}

}  // namespace exparse

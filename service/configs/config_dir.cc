#include "service/configs/config_dir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <thread>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "core/allowance.h"
#include "core/compiler.h"
#include "core/error.h"
#include "service/process/log.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

// A file must be unchanged for this long, and for far longer if its writer still has it open.
constexpr std::chrono::milliseconds kSettleTime(900);
constexpr std::chrono::seconds kSettleTimeWhileOpen(30);

std::string ExtensionOf(const fs::path& path) {
  return absl::AsciiStrToLower(path.extension().string());
}

// Other things are kept in such files too, so one counts only if it turns out to be a schema.
bool IsBinaryFile(const fs::path& path) {
  return absl::c_linear_search(kBinaryConfigExtensions, ExtensionOf(path));
}

bool IsTextFile(const fs::path& path) {
  return absl::c_linear_search(kTextConfigExtensions, ExtensionOf(path));
}

std::vector<int64_t> StampOf(const std::string& path) {
  struct stat file = {};
  // Follows links. If it fails, so will reading, which says why.
  stat(path.c_str(), &file);
  return {static_cast<int64_t>(file.st_ino), file.st_size, file.st_ctim.tv_sec,
          file.st_ctim.tv_nsec};
}

bool ChangedLately(const std::string& path) {
  struct stat file = {};
  return stat(path.c_str(), &file) == 0 &&
         absl::Now() - absl::TimeFromTimespec(file.st_ctim) < absl::FromChrono(kSettleTime);
}

// Linux refuses a read lease on such a file. It tells only the file's owner, and root.
bool IsOpenForWriting(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return false;
  const bool refused = fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  close(file);
  return refused;
}

}  // namespace

ConfigDir::ConfigDir(std::string folder, ConfigStore& store, MemoryBudget& budget,
                     ServiceMetrics& metrics, const std::atomic<bool>& stopping)
    : folder_(std::move(folder)),
      store_(store),
      budget_(budget),
      metrics_(metrics),
      stopping_(stopping) {}

absl::StatusOr<ConfigDir::Sources> ConfigDir::Scan() const {
  Sources sources;
  Sources binary;
  std::error_code error;
  for (fs::directory_iterator it(folder_, error); !error && it != fs::directory_iterator();
       it.increment(error)) {
    // Passes over hidden files, such as a ConfigMap's "..data", and editors' leavings.
    const fs::path& path = it->path();
    if (path.filename().string().starts_with('.') || !(IsTextFile(path) || IsBinaryFile(path)))
      continue;
    Source& source = (IsTextFile(path) ? sources : binary)[path.stem().string()];
    source.paths.push_back(path.string());
    std::ranges::copy(StampOf(path), std::back_inserter(source.stamp));
  }
  if (error) return absl::InvalidArgumentError(absl::StrCat(folder_, ": ", error.message()));
  sources.merge(binary);  // Text wins.
  for (const auto& [name, known] : known_) {
    const auto source = sources.find(name);
    if (source == sources.end()) continue;
    for (const auto& [path, stamp] : known.seen.named) source->second.named[path] = StampOf(path);
  }
  return sources;
}

absl::StatusOr<std::shared_ptr<const Plan>> ConfigDir::Compile(const std::string& name,
                                                               const Source& source,
                                                               const FileWatcher& watcher,
                                                               Reservation& memory) const {
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(absl::StrJoin(source.paths, ", "), ": ", cause));
  };
  if (source.paths.size() > 1) return refuse("these files give one name to different configs");
  if (const absl::Status status = ConfigStore::CheckName(name); !status.ok())
    return refuse(status.message());
  // Reading a pipe or a device might never end.
  if (std::error_code ignored; fs::is_other(source.paths[0], ignored))
    return refuse("it is not a regular file");

  size_t wanted = 0;
  const Allowance::Gate gate = [&](size_t bytes) {
    wanted = memory.bytes() + bytes;
    return memory.TryAdd(bytes);
  };
  const Allowance::Poll poll = [&] { return stopping_.load(); };
  Allowance allowance(SIZE_MAX, &gate, &poll);
  Meter meter(allowance);
  const auto compile = [&]() -> absl::StatusOr<std::shared_ptr<const Plan>> {
    absl::StatusOr<v1::Config> config =
        ReadConfigFile(source.paths[0], meter, {.watcher = watcher});
    if (!config.ok()) return config.status();
    absl::StatusOr<CheckedConfig> checked = CheckConfig(*std::move(config), meter);
    if (!checked.ok()) return checked.status();
    memory.Release(SIZE_MAX);  // The text is gone, and the plan's size covers the config.
    return BuildPlan(*std::move(checked), meter);
  };
  absl::StatusOr<std::shared_ptr<const Plan>> plan = compile();
  if (plan.ok() || !(allowance.cancelled() || allowance.gate_refused())) return plan;
  if (wanted + budget_.held_by_configs() <= budget_.policy().common_share)
    return absl::UnavailableError("requests are using the memory");
  return refuse(absl::StrCat("loading it takes at least ", wanted / kMiB,
                             " MiB, which the budget does not have (memory-budget)"));
}

absl::Status ConfigDir::Apply(const std::string& name, Known& known) {
  const std::string& path = known.seen.paths[0];
  Reservation memory(budget_);
  std::map<std::string, Stamp> named;
  absl::StatusOr<std::shared_ptr<const Plan>> plan = Compile(
      name, known.seen, [&](const std::string& other) { named.try_emplace(other, StampOf(other)); },
      memory);
  const std::map<std::string, Stamp> watched = std::exchange(known.seen.named, named);
  if (absl::IsUnavailable(plan.status())) {
    short_of_memory_until_ = Clock::now() + kSettleTime;
    return plan.status();
  }
  if (known.seen.paths.size() == 1 && StampOf(path) != known.seen.stamp)
    return absl::UnavailableError("it changed while it was read");
  for (const auto& [other, stamp] : named) {
    // One that was not watched before has yet to show that it has settled.
    const bool unsettled =
        !watched.contains(other) && (IsOpenForWriting(other) || (started_ && ChangedLately(other)));
    if (!unsettled && StampOf(other) == stamp) continue;
    known.seen_since = Clock::now();
    return absl::UnavailableError(other + " is still being written");
  }
  known.applied = known.seen;
  if (!plan.ok() && IsBinaryFile(path) && !known.loaded) {
    Log(Severity::kWarning, "file_ignored", {{"cause", std::string(plan.status().message())}});
    return absl::OkStatus();
  }
  known.broken = !plan.ok();
  if (!plan.ok()) return plan.status();
  known.loaded = true;
  Log(Severity::kInfo, "config_loaded", {{"name", name}, {"id", (*plan)->id()}});
  store_.SetNamed(name, *std::move(plan));
  return absl::OkStatus();
}

absl::Status ConfigDir::Load() {
  const Clock::time_point give_up = Clock::now() + 2 * kSettleTime;
  for (bool again = true; std::exchange(again, false);) {
    const absl::StatusOr<Sources> sources = Scan();
    if (!sources.ok()) return sources.status();
    if (sources->empty()) Log(Severity::kWarning, "no_config_files", {{"folder", folder_}});
    for (const auto& [name, source] : *sources) {
      Known& known = known_[name];
      known.seen = source;
      if (known.applied == source) continue;
      // One that goes on changing, or stays open, is left to Reload.
      const absl::Status status = IsBeingWritten(source)
                                      ? absl::UnavailableError("it is open for writing")
                                      : Apply(name, known);
      if (!status.ok() && !absl::IsUnavailable(status)) return status;
      known.seen_since = Clock::now();
      again |= !status.ok() && known.seen_since < give_up;
      if (!status.ok() && !again) ReportDelay(name, known, status);
    }
    if (again) std::this_thread::sleep_for(kSettleTime / 10);
  }
  return absl::OkStatus();
}

bool ConfigDir::IsBeingWritten(const Source& source) {
  return IsOpenForWriting(source.paths[0]) ||
         std::ranges::any_of(source.named,
                             [](const auto& file) { return IsOpenForWriting(file.first); });
}

void ConfigDir::ReportDelay(const std::string& name, Known& known, const absl::Status& status) {
  if (std::exchange(known.delayed, known.seen) == known.seen) return;
  Log(Severity::kWarning, "config_load_delayed",
      {{"name", name}, {"cause", std::string(status.message())}});
}

void ConfigDir::ReportFailure(const absl::Status& status) {
  metrics_.failed_reloads.Increment();
  Log(Severity::kError, "config_reload_failed", {{"cause", std::string(status.message())}});
}

void ConfigDir::Reload(Clock::time_point now) {
  started_ = true;
  absl::StatusOr<Sources> sources = Scan();
  if (!std::exchange(unreadable_, !sources.ok()) && unreadable_) ReportFailure(sources.status());
  if (unreadable_) return metrics_.broken_config_files.Set(1);

  for (const auto& [name, source] : *sources) known_.try_emplace(name);
  for (auto& [name, known] : known_) {
    // Absence must settle too, since some tools delete a file before they write it.
    if (const Source& source = (*sources)[name]; source != known.seen) {
      known.seen = source;
      known.seen_since = now;
    }
    const Clock::duration settled = now - known.seen_since;
    if (known.seen == known.applied || settled < kSettleTime) continue;
    if (known.seen.paths.empty()) {
      store_.SetNamed(name, nullptr);
      if (known.loaded) Log(Severity::kInfo, "config_removed", {{"name", name}});
      known = {};
    } else if (settled >= kSettleTimeWhileOpen || !IsBeingWritten(known.seen)) {
      const absl::Status status = Apply(name, known);
      if (status.ok() && known.loaded) metrics_.reloads.Increment();
      if (absl::IsUnavailable(status)) {
        ReportDelay(name, known, status);
      } else if (!status.ok()) {
        ReportFailure(status);
      }
    }
  }
  std::erase_if(known_, [](const auto& entry) {
    return entry.second.seen.paths.empty() && entry.second.applied.paths.empty();
  });
  metrics_.broken_config_files.Set(static_cast<double>(
      std::ranges::count_if(known_, [](const auto& entry) { return entry.second.broken; })));
}

}  // namespace exparse

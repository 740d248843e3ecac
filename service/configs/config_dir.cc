#include "service/configs/config_dir.h"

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
#include "core/base/allowance.h"
#include "core/compile/compiler.h"
#include "core/error.h"
#include "service/process/log.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

// A file must be unchanged for this long, and its writer must have closed it.
constexpr std::chrono::milliseconds kSettleTime(900);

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

absl::StatusOr<std::shared_ptr<const Plan>> CompileFile(const std::string& path,
                                                        const FileWatcher& watcher,
                                                        Reservation& memory, Meter& meter) {
  absl::StatusOr<CheckedConfig> checked =
      CheckConfig(ReadConfigFile(path, meter, {.watcher = watcher}), meter);
  if (!checked.ok()) return checked.status();
  memory.Release(SIZE_MAX);  // The text is gone, and the plan's size covers the config.
  return BuildPlan(*std::move(checked), meter);
}

template <typename T>
absl::Status Keep(const absl::StatusOr<T>& made, T& out) {
  if (made.ok()) out = *made;
  return made.status();
}

}  // namespace

ConfigDir::ConfigDir(std::vector<std::string> folders, ConfigStore& store, MemoryBudget& budget,
                     ServiceMetrics& metrics, const std::atomic<bool>& stopping)
    : folders_(std::move(folders)),
      store_(store),
      budget_(budget),
      metrics_(metrics),
      stopping_(stopping) {}

absl::Status ConfigDir::ScanFolder(const std::string& folder, Sources& text, Sources& binary) {
  std::error_code error;
  for (fs::directory_iterator it(folder, error); !error && it != fs::directory_iterator();
       it.increment(error)) {
    // Passes over hidden files, such as a ConfigMap's "..data", and editors' leavings.
    const fs::path& path = it->path();
    if (path.filename().string().starts_with('.') || !(IsTextFile(path) || IsBinaryFile(path)))
      continue;
    const std::string file = path.filename().string();
    const bool is_baseline = absl::AsciiStrToLower(file).ends_with(kBaselineEnding);
    const Key key{
        is_baseline ? file.substr(0, file.size() - kBaselineEnding.size()) : path.stem().string(),
        is_baseline};
    Source& source = (IsTextFile(path) ? text : binary)[key];
    source.paths.push_back(path.string());
    std::ranges::copy(StampOf(path), std::back_inserter(source.stamp));
  }
  return error ? absl::InvalidArgumentError(absl::StrCat(folder, ": ", error.message()))
               : absl::OkStatus();
}

ConfigDir::Sources ConfigDir::Scan(absl::Status& status) {
  Sources sources;
  Sources binary;
  Sources stuck;
  for (const std::string& folder : folders_) {
    writes_.Update(folder);
    const absl::Status scanned = ScanFolder(folder, sources, binary);
    if (scanned.ok()) continue;
    status.Update(scanned);
    for (const auto& [key, known] : known_) {
      if (!known.seen.paths.empty() &&
          fs::path(known.seen.paths[0]).parent_path() == (fs::path(folder) / "file").parent_path())
        stuck[key] = known.seen;
    }
  }
  sources.merge(binary);  // Text wins.
  for (const auto& [key, known] : known_) {
    const auto source = sources.find(key);
    if (source == sources.end()) continue;
    for (const auto& [path, stamp] : known.seen.named) source->second.named[path] = StampOf(path);
  }
  stuck.merge(sources);
  return stuck;
}

absl::Status ConfigDir::Read(const Key& key, const Source& source, Reservation& memory,
                             absl::FunctionRef<absl::Status(Meter&)> read) const {
  const auto refuse = [&](absl::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(absl::StrJoin(source.paths, ", "), ": ", cause));
  };
  if (source.paths.size() > 1)
    return refuse(absl::StrCat("these files give one name to different ",
                               key.is_baseline ? "baselines" : "configs"));
  if (const absl::Status status = ConfigStore::CheckName(key.name); !status.ok())
    return refuse(status.message());
  // Reading a pipe or a device might never end.
  if (std::error_code ignored; fs::is_other(source.paths[0], ignored))
    return refuse("it is not a regular file");

  size_t wanted = 0;
  const Allowance::Gate gate = [&](size_t bytes) {
    wanted = memory.bytes() + bytes;
    store_.MakeRoomFor(wanted);
    return memory.TryAdd(bytes);
  };
  const Allowance::Poll poll = [&] { return stopping_.load(); };
  Allowance allowance(SIZE_MAX, &gate, &poll);
  Meter meter(allowance);
  absl::Status status = read(meter);
  if (status.ok() || !(allowance.cancelled() || allowance.gate_refused())) return status;
  if (wanted + budget_.held_by_configs() <= budget_.policy().common_share)
    return absl::UnavailableError("requests are using the memory");
  return refuse(absl::StrCat("loading it takes at least ", (wanted + kMiB - 1) / kMiB,
                             " MiB, which the budget does not have (memory-budget)"));
}

absl::Status ConfigDir::Apply(const Key& key, Known& known) {
  const std::string& path = known.seen.paths[0];
  if (IsUnsettled(path)) return absl::UnavailableError(path + " is still being written");
  for (const auto& [other, stamp] : known.seen.named) {
    if (IsUnsettled(other)) return absl::UnavailableError(other + " is still being written");
  }
  Reservation memory(budget_);
  std::map<std::string, Stamp> named;
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<const Baseline> baseline;
  absl::Status status = Read(key, known.seen, memory, [&](Meter& meter) {
    if (key.is_baseline) return Keep(ReadBaseline(path, meter), baseline);
    const FileWatcher watcher = [&](const std::string& other) {
      named.try_emplace(other, StampOf(other));
    };
    return Keep(CompileFile(path, watcher, memory, meter), plan);
  });

  const std::map<std::string, Stamp> watched = std::exchange(known.seen.named, named);
  if (absl::IsUnavailable(status)) {
    short_of_memory_until_ = Clock::now() + kSettleTime;
    return status;
  }
  if (known.seen.paths.size() == 1 && StampOf(path) != known.seen.stamp)
    return absl::UnavailableError("it changed while it was read");
  for (const auto& [other, stamp] : named) {
    // One that was not watched before has yet to show that it has settled.
    const bool unsettled =
        !watched.contains(other) && (IsUnsettled(other) || (started_ && ChangedLately(other)));
    if (!unsettled && StampOf(other) == stamp) continue;
    known.seen_since = Clock::now();
    return absl::UnavailableError(other + " is still being written");
  }
  known.applied = known.seen;
  if (!status.ok() && !key.is_baseline && IsBinaryFile(path) && !known.loaded()) {
    Log(Severity::kWarning, "file_ignored", {{"cause", std::string(status.message())}});
    return absl::OkStatus();
  }
  std::shared_ptr<const Comparison> comparison;
  if (status.ok() && baseline != nullptr)
    status = CheckReplacement(key.name, baseline, path, comparison);
  known.broken_since =
      status.ok() ? std::nullopt : std::optional(known.broken_since.value_or(absl::Now()));
  if (!status.ok()) return status;
  if (plan) Log(Severity::kInfo, "config_loaded", {{"name", key.name}, {"id", plan->id()}});
  if (baseline)
    Log(Severity::kInfo, "baseline_loaded",
        {{"name", key.name},
         {"records", absl::StrCat(static_cast<uint64_t>(std::min(baseline->records, 1e18)))}});
  known.plan = std::move(plan);
  // A baseline that the last version of the config refused may suit this one.
  if (const auto other = known_.find({key.name, true});
      !key.is_baseline && other != known_.end() && other->second.broken_since)
    other->second.applied = {};
  known.baseline = std::move(baseline);
  known.path = path;
  Publish(key.name, std::move(comparison));
  return absl::OkStatus();
}

std::shared_ptr<const Plan> ConfigDir::PlanNamed(const std::string& name) const {
  const auto config = known_.find({name, false});
  return config == known_.end() ? nullptr : config->second.plan;
}

absl::Status ConfigDir::CheckBaselineBytes(const std::string& name, size_t bytes) const {
  for (const auto& [key, other] : known_) bytes += key.name == name ? 0 : other.baseline_bytes;
  if (bytes <= budget_.policy().baselines) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "with it the baselines would take over an eighth of the budget (memory-budget)");
}

absl::Status ConfigDir::CheckReplacement(const std::string& name,
                                         const std::shared_ptr<const Baseline>& baseline,
                                         const std::string& path,
                                         std::shared_ptr<const Comparison>& comparison) const {
  const std::shared_ptr<const Plan> plan = PlanNamed(name);
  absl::Status status =
      plan ? Keep(Comparison::Make(plan, baseline), comparison) : absl::OkStatus();
  // A config and its baseline may be changing together, so one that does not fit yet is kept. That
  // is so only while there is no working baseline to lose.
  const Known& known = known_.at({name, true});
  if (known.baseline == nullptr || known.unfit_since) status = absl::OkStatus();
  status.Update(CheckBaselineBytes(
      name, comparison ? DriftWatch::BytesFor(*comparison) : baseline->MemoryBytes()));
  return status.ok() ? status
                     : absl::InvalidArgumentError(absl::StrCat(path, ": ", status.message()));
}

void ConfigDir::Publish(const std::string& name, std::shared_ptr<const Comparison> comparison) {
  const std::shared_ptr<const Plan> plan = PlanNamed(name);
  const auto found = known_.find({name, true});
  if (found == known_.end() || found->second.baseline == nullptr)
    return store_.SetNamed(name, plan);

  Known& known = found->second;
  const std::string& path = known.path;
  absl::Status status = plan && !comparison
                            ? Keep(Comparison::Make(plan, known.baseline), comparison)
                            : absl::OkStatus();
  known.baseline_bytes =
      comparison ? DriftWatch::BytesFor(*comparison) : known.baseline->MemoryBytes();
  if (const absl::Status room = CheckBaselineBytes(name, known.baseline_bytes); !room.ok()) {
    status = room;
    comparison = nullptr;
    known.baseline = nullptr;
    known.baseline_bytes = 0;
  }
  if (!status.ok())
    ReportFailure(/*is_baseline=*/true,
                  absl::InvalidArgumentError(absl::StrCat(path, ": ", status.message())));
  if (plan == nullptr) Log(Severity::kWarning, "baseline_has_no_config", {{"name", name}});
  known.unfit_since = status.ok() ? std::nullopt : std::optional(absl::Now());
  known.unpaired = Reservation::ForConfig(budget_, comparison ? 0 : known.baseline_bytes);
  store_.SetNamed(name, plan, std::move(comparison));
}

absl::Status ConfigDir::Load(bool skip_broken) {
  const Clock::time_point give_up = Clock::now() + 2 * kSettleTime;
  for (bool again = true; std::exchange(again, false);) {
    absl::Status scanned;
    const Sources sources = Scan(scanned);
    if (!scanned.ok() && !skip_broken) return scanned;
    NoteUnreadable(scanned);
    if (sources.empty())
      Log(Severity::kWarning, "no_config_files", {{"folder", absl::StrJoin(folders_, ", ")}});
    for (const auto& [key, source] : sources) {
      Known& known = known_[key];
      known.seen = source;
      if (known.applied == source) continue;
      // One that goes on changing, or stays open, is left to Reload.
      const absl::Status status = Apply(key, known);
      if (!status.ok() && !absl::IsUnavailable(status)) {
        if (!key.is_baseline && !skip_broken) return status;
        ReportFailure(key.is_baseline, status);
        continue;
      }
      known.seen_since = Clock::now();
      again |= !status.ok() && known.seen_since < give_up;
      if (!status.ok() && !again) ReportDelay(key, known, status);
    }
    if (again) std::this_thread::sleep_for(kSettleTime / 10);
  }
  ReportBrokenFiles();
  return absl::OkStatus();
}

bool ConfigDir::IsUnsettled(const std::string& path) {
  const WriteWatch::State state = writes_.StateOf(path);
  // At start-up no earlier write has been seen, so a file that has just changed is given a moment.
  return state == WriteWatch::State::kOpenForWriting ||
         (state == WriteWatch::State::kUnknown && !started_ && ChangedLately(path));
}

void ConfigDir::ReportDelay(const Key& key, Known& known, const absl::Status& status) {
  if (std::exchange(known.delayed, known.seen) == known.seen) return;
  Log(Severity::kWarning, key.is_baseline ? "baseline_load_delayed" : "config_load_delayed",
      {{"name", key.name}, {"cause", std::string(status.message())}});
}

void ConfigDir::ReportFailure(bool is_baseline, const absl::Status& status) {
  MetricsOf(is_baseline).failures.Increment();
  Log(Severity::kError, is_baseline ? "baseline_load_failed" : "config_reload_failed",
      {{"cause", std::string(status.message())}});
}

void ConfigDir::NoteUnreadable(const absl::Status& status) {
  if (!std::exchange(unreadable_, !status.ok()) && unreadable_)
    ReportFailure(/*is_baseline=*/false, status);
}

void ConfigDir::ReportBrokenFiles() {
  std::vector<BrokenFile> files;
  for (const auto& [key, known] : known_) {
    if (const std::optional<absl::Time> since =
            known.broken_since ? known.broken_since : known.unfit_since)
      files.push_back({key.name, key.is_baseline, *since});
  }
  for (const bool is_baseline : {false, true})
    MetricsOf(is_baseline)
        .broken.Set(
            static_cast<double>(std::ranges::count(files, is_baseline, &BrokenFile::is_baseline) +
                                (unreadable_ && !is_baseline ? 1 : 0)));
  const MutexLock lock(mutex_);
  broken_files_ = std::move(files);
}

std::vector<ConfigDir::BrokenFile> ConfigDir::broken_files() const {
  const MutexLock lock(mutex_);
  return broken_files_;
}

void ConfigDir::Reload(Clock::time_point now) {
  started_ = true;
  absl::Status scanned;
  Sources sources = Scan(scanned);
  NoteUnreadable(scanned);

  for (const auto& [key, source] : sources) known_.try_emplace(key);
  for (auto& [key, known] : known_) {
    // Absence must settle too, since some tools delete a file before they write it.
    if (const Source& source = sources[key]; source != known.seen) {
      known.seen = source;
      known.seen_since = now;
    }
    const Clock::duration settled = now - known.seen_since;
    if (known.seen == known.applied || settled < kSettleTime) continue;
    if (known.seen.paths.empty()) {
      if (!std::exchange(known, {}).loaded()) continue;
      Publish(key.name);
      Log(Severity::kInfo, key.is_baseline ? "baseline_removed" : "config_removed",
          {{"name", key.name}});
    } else {
      const absl::Status status = Apply(key, known);
      if (status.ok() && known.loaded() && !known.unfit_since)
        MetricsOf(key.is_baseline).reloads.Increment();
      if (absl::IsUnavailable(status)) {
        ReportDelay(key, known, status);
      } else if (!status.ok()) {
        ReportFailure(key.is_baseline, status);
      }
    }
  }
  std::erase_if(known_, [](const auto& entry) {
    return entry.second.seen.paths.empty() && entry.second.applied.paths.empty();
  });
  ReportBrokenFiles();
}

}  // namespace exparse

// Keeps the store's named configs, and their baselines, in step with the files of some folders.

#ifndef EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_
#define EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "analysis/drift/baseline.h"
#include "core/config/read_file.h"
#include "service/configs/config_store.h"
#include "service/configs/write_watch.h"

namespace exparse {

// It polls, because that sees every kind of change alike: edits, renames, and the
// symlink swap by which Kubernetes updates a ConfigMap. Not thread-safe.
class ConfigDir {
 public:
  using Clock = std::chrono::steady_clock;

  struct BrokenFile {
    std::string config;
    bool is_baseline;
    absl::Time since;
  };

  // A load ends early once `stopping` is set.
  ConfigDir(std::vector<std::string> folders, ConfigStore& store, MemoryBudget& budget,
            ServiceMetrics& metrics, const std::atomic<bool>& stopping);

  // For start-up: fails on the first broken config, unless it is to `skip_broken` ones. A baseline
  // is never worth that.
  absl::Status Load(bool skip_broken);

  // Call it a few times a second. Applies what has changed and then stopped changing: text that is
  // cut at a line's end can be a valid config. A broken file leaves its last good version in place,
  // and is logged and counted once.
  void Reload(Clock::time_point now);

  // True while a file is waiting for memory that requests hold. For any thread.
  bool short_of_memory(Clock::time_point now) const { return now < short_of_memory_until_.load(); }

  // For any thread.
  std::vector<BrokenFile> broken_files() const;

 private:
  struct Key {
    std::string name;  // Of the config.
    bool is_baseline = false;
    // Configs come first, and so have first call on the memory.
    bool operator<(const Key& other) const {
      return std::tie(is_baseline, name) < std::tie(other.is_baseline, other.name);
    }
  };
  using Stamp = std::vector<int64_t>;  // Changes when a file's content may have.

  // The files with one stem: more than one is an error, and none means that it is gone.
  struct Source {
    std::vector<std::string> paths;
    Stamp stamp;
    std::map<std::string, Stamp> named;  // The files that it named when it was last read.
    bool operator==(const Source&) const = default;
  };
  struct Known {
    Source applied;
    Source seen;
    Source delayed;  // The last whose delay was logged.
    Clock::time_point seen_since;
    // Its last good version, which is one of these two.
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<const Baseline> baseline;
    std::string path;
    size_t baseline_bytes = 0;  // With what is counted against it.
    Reservation unpaired;       // For a baseline that the store does not hold.
    std::optional<absl::Time> broken_since;
    std::optional<absl::Time> unfit_since;  // A baseline that cannot be used with its config.

    bool loaded() const { return plan != nullptr || baseline != nullptr; }
  };
  using Sources = std::map<Key, Source>;

  // A folder that cannot be read sets `status`, and its files stay as they were last seen.
  Sources Scan(absl::Status& status);
  void NoteUnreadable(const absl::Status& status);
  static absl::Status ScanFolder(const std::string& folder, Sources& text, Sources& binary);
  // Calls `read` within the budget.
  absl::Status Read(const Key& key, const Source& source, Reservation& memory,
                    absl::FunctionRef<absl::Status(Meter&)> read) const;
  // UNAVAILABLE means that it should be tried again later.
  absl::Status Apply(const Key& key, Known& known);
  // Gives the store the config of this name, with its baseline. It compares the two unless
  // `comparison` has done so.
  void Publish(const std::string& name, std::shared_ptr<const Comparison> comparison = nullptr);
  std::shared_ptr<const Plan> PlanNamed(const std::string& name) const;
  // Fails if the baselines have no room for `bytes` in place of this name's.
  absl::Status CheckBaselineBytes(const std::string& name, size_t bytes) const;
  // Fails if the baseline should not replace the last good one. Sets `comparison` if it fits the
  // config.
  absl::Status CheckReplacement(const std::string& name,
                                const std::shared_ptr<const Baseline>& baseline,
                                const std::string& path,
                                std::shared_ptr<const Comparison>& comparison) const;
  bool IsUnsettled(const std::string& path);
  static void ReportDelay(const Key& key, Known& known, const absl::Status& status);
  void ReportFailure(bool is_baseline, const absl::Status& status);
  void ReportBrokenFiles();
  FileMetrics& MetricsOf(bool is_baseline) {
    return is_baseline ? metrics_.baseline_files : metrics_.config_files;
  }

  const std::vector<std::string> folders_;
  ConfigStore& store_;
  MemoryBudget& budget_;
  ServiceMetrics& metrics_;
  const std::atomic<bool>& stopping_;
  WriteWatch writes_;
  std::map<Key, Known> known_;
  std::atomic<Clock::time_point> short_of_memory_until_{};
  bool started_ = false;
  bool unreadable_ = false;
  mutable Mutex mutex_;
  std::vector<BrokenFile> broken_files_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_

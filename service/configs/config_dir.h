// Keeps the store's named configs in step with the files of a folder.

#ifndef EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_
#define EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/config/read_file.h"
#include "service/configs/config_store.h"

namespace exparse {

// It polls, because that sees every kind of change alike: edits, renames, and the
// symlink swap by which Kubernetes updates a ConfigMap. Not thread-safe.
class ConfigDir {
 public:
  using Clock = std::chrono::steady_clock;

  // A load ends early once `stopping` is set.
  ConfigDir(std::string folder, ConfigStore& store, MemoryBudget& budget, ServiceMetrics& metrics,
            const std::atomic<bool>& stopping);

  // For start-up: fails on the first broken file.
  absl::Status Load();

  // Call it a few times a second. Applies what has changed and then stopped changing: text that is
  // cut at a line's end can be a valid config. A broken file leaves its last good version in place,
  // and is logged and counted once.
  void Reload(Clock::time_point now);

  // True while a file is waiting for memory that requests hold. For any thread.
  bool short_of_memory(Clock::time_point now) const { return now < short_of_memory_until_.load(); }

 private:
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
    bool loaded = false;  // The store has some version of it.
    bool broken = false;
  };
  using Sources = std::map<std::string, Source>;

  absl::StatusOr<Sources> Scan() const;
  absl::StatusOr<std::shared_ptr<const Plan>> Compile(const std::string& name, const Source& source,
                                                      const FileWatcher& watcher,
                                                      Reservation& memory) const;
  // UNAVAILABLE means that it should be tried again later.
  absl::Status Apply(const std::string& name, Known& known);
  static bool IsBeingWritten(const Source& source);
  static void ReportDelay(const std::string& name, Known& known, const absl::Status& status);
  void ReportFailure(const absl::Status& status);

  const std::string folder_;
  ConfigStore& store_;
  MemoryBudget& budget_;
  ServiceMetrics& metrics_;
  const std::atomic<bool>& stopping_;
  std::map<std::string, Known> known_;
  std::atomic<Clock::time_point> short_of_memory_until_{};
  bool started_ = false;
  bool unreadable_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_CONFIG_DIR_H_

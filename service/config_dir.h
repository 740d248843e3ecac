// Keeps the store's named configs in step with the files of a folder.

#ifndef EXPARSE_SERVICE_CONFIG_DIR_H_
#define EXPARSE_SERVICE_CONFIG_DIR_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/config_store.h"

namespace exparse {

// It polls, because that sees every kind of change alike: edits, renames, and the
// symlink swap by which Kubernetes updates a ConfigMap. Not thread-safe.
class ConfigDir {
 public:
  ConfigDir(const ServerOptions& options, ConfigStore& store, ServiceMetrics& metrics);

  // For start-up: fails on the first broken file.
  absl::Status Load();

  // Applies what has changed. A broken file leaves its last good version in place,
  // and is logged and counted once.
  void Reload();

 private:
  // The files with one stem: more than one is an error.
  struct Source {
    std::vector<std::string> paths;
    std::vector<int64_t> stamp;  // Changes when the content may have.
    bool operator==(const Source&) const = default;
  };
  struct Known {
    Source source;
    bool broken = false;
    bool gone = false;  // It was absent from the last scan.
  };

  absl::StatusOr<std::map<std::string, Source>> Scan() const;
  absl::Status Apply(const std::string& name, const Source& source);
  void ReportFailure(const absl::Status& status);

  const ServerOptions& options_;
  ConfigStore& store_;
  ServiceMetrics& metrics_;
  std::map<std::string, Known> known_;
  bool unreadable_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIG_DIR_H_

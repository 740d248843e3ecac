// The operator's configs: the version that each name now means, and those that it has replaced.

#ifndef EXPARSE_SERVICE_CONFIGS_NAMED_CONFIGS_H_
#define EXPARSE_SERVICE_CONFIGS_NAMED_CONFIGS_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/configs/stored_config.h"

namespace exparse {

// A model's weights fit one version of its config, so a replaced version goes on answering for as
// long as it is used. Freeing a large plan takes time, so the methods that drop versions hand them
// to the caller. Not thread-safe.
class NamedConfigs {
 public:
  using Handle = StoredConfig::Handle;
  using Clock = std::chrono::steady_clock;
  using Dropped = std::vector<Handle>;

  struct Version {
    Handle config;
    bool is_current;
    Clock::time_point last_used;  // Or when it was replaced, if that is later.
    Clock::time_point last_pinned = Clock::time_point::min();  // By a call that gave its ID.
  };
  // By name and ID.
  using Versions = std::map<std::pair<std::string, std::string>, Version>;

  // These give null if there is none.
  Handle Current(const std::string& name) const;
  Handle Find(const PinnedName& pinned);
  // It sets `is_shared` if several names have a version with this ID.
  Handle FindById(const std::string& id, bool& is_shared);
  // Every name that has such a version.
  std::vector<std::string> NamesOf(const std::string& id) const;

  // A null `config` removes the name, with all its versions.
  void Set(const std::string& name, Handle config, Dropped& dropped);
  // Of the replaced versions that were last used before `cutoff`, drops the one that has gone
  // longest without a call for its ID. False if there is none.
  bool DropIdlest(Clock::time_point cutoff, Dropped& dropped);

  size_t replaced_bytes() const { return replaced_bytes_; }
  size_t replaced_count() const { return versions_.size() - current_.size(); }
  const Versions& versions() const { return versions_; }

 private:
  static Handle Use(Version& version);
  Versions::iterator Erase(Versions::iterator version, Dropped& dropped);

  Versions versions_;
  absl::flat_hash_map<std::string, Handle> current_;
  absl::flat_hash_map<std::string, std::vector<Versions::iterator>> by_id_;
  size_t replaced_bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_NAMED_CONFIGS_H_

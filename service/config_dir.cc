#include "service/config_dir.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "service/log.h"

namespace exparse {
namespace {

namespace fs = std::filesystem;

// Passes over hidden files, such as a ConfigMap's "..data", and editors' leavings.
bool IsConfigFile(const fs::path& path) {
  const std::set<std::string> extensions = {".json", ".pbtxt", ".txtpb", ".textproto"};
  return !path.filename().string().starts_with('.') &&
         extensions.contains(absl::AsciiStrToLower(path.extension().string()));
}

}  // namespace

ConfigDir::ConfigDir(const ServerOptions& options, ConfigStore& store, ServiceMetrics& metrics)
    : options_(options), store_(store), metrics_(metrics) {}

absl::StatusOr<std::map<std::string, ConfigDir::Source>> ConfigDir::Scan() const {
  std::map<std::string, Source> sources;
  std::error_code error;
  for (fs::directory_iterator it(options_.config_dir, error);
       !error && it != fs::directory_iterator(); it.increment(error)) {
    if (!IsConfigFile(it->path())) continue;
    struct stat file = {};
    // Follows links. If it fails, so will reading, which says why.
    stat(it->path().c_str(), &file);
    Source& source = sources[it->path().stem().string()];
    source.paths.push_back(it->path().string());
    source.stamp.insert(source.stamp.end(), {static_cast<int64_t>(file.st_ino), file.st_size,
                                             file.st_ctim.tv_sec, file.st_ctim.tv_nsec});
  }
  if (error)
    return absl::InvalidArgumentError(absl::StrCat(options_.config_dir, ": ", error.message()));
  return sources;
}

absl::Status ConfigDir::Apply(const std::string& name, const Source& source) {
  const auto refuse = [&](const absl::Status& cause) {
    return absl::InvalidArgumentError(
        absl::StrCat(absl::StrJoin(source.paths, ", "), ": ", cause.message()));
  };
  if (source.paths.size() > 1)
    return refuse(absl::InvalidArgumentError("these files give one name to different configs"));
  if (const absl::Status status = ConfigStore::CheckName(name); !status.ok()) return refuse(status);
  // Reading a pipe or a device might never end.
  if (std::error_code ignored; fs::is_other(source.paths[0], ignored))
    return refuse(absl::InvalidArgumentError("it is not a regular file"));
  absl::StatusOr<std::shared_ptr<const Plan>> plan = CompileConfigFile(source.paths[0]);
  if (!plan.ok()) return plan.status();
  Log(Severity::kInfo, "config_loaded", {{"name", name}, {"id", (*plan)->id()}});
  store_.SetNamed(name, *std::move(plan));
  return absl::OkStatus();
}

absl::Status ConfigDir::Load() {
  const auto sources = Scan();
  if (!sources.ok()) return sources.status();
  for (const auto& [name, source] : *sources) {
    EXPARSE_RETURN_IF_ERROR(Apply(name, source));
    known_[name].source = source;
  }
  if (sources->empty())
    Log(Severity::kWarning, "no_config_files", {{"folder", options_.config_dir}});
  return absl::OkStatus();
}

void ConfigDir::ReportFailure(const absl::Status& status) {
  metrics_.failed_reloads.Increment();
  Log(Severity::kError, "config_reload_failed", {{"cause", std::string(status.message())}});
}

void ConfigDir::Reload() {
  const auto sources = Scan();
  if (!std::exchange(unreadable_, !sources.ok()) && unreadable_) ReportFailure(sources.status());
  if (unreadable_) return metrics_.broken_config_files.Set(1);

  for (const auto& [name, source] : *sources) {
    Known& known = known_[name];
    known.gone = false;
    if (known.source == source) continue;
    const absl::Status status = Apply(name, source);
    known = {source, !status.ok()};
    status.ok() ? metrics_.reloads.Increment() : ReportFailure(status);
  }
  // A file must be absent twice, since some tools delete it before they write it.
  for (auto it = known_.begin(); it != known_.end();) {
    if (sources->contains(it->first) || !std::exchange(it->second.gone, true)) {
      ++it;
      continue;
    }
    store_.SetNamed(it->first, nullptr);
    Log(Severity::kInfo, "config_removed", {{"name", it->first}});
    it = known_.erase(it);
  }
  metrics_.broken_config_files.Set(static_cast<double>(
      std::count_if(known_.begin(), known_.end(), [](const auto& k) { return k.second.broken; })));
}

}  // namespace exparse

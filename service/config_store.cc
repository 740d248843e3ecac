#include "service/config_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/decode/wire.h"
#include "core/error.h"
#include "core/text.h"
#include "service/metrics/config_series.h"

namespace exparse {
namespace {

constexpr size_t kIdDigits = 64;
constexpr size_t kLabelDigits = 12;

// From the bytes, since parsing a flood of empty features would take a hundred
// times their size.
size_t CountFeatures(std::string_view config) {
  size_t count = 0;
  for (wire::Reader fields(config, 0); fields.Next();) {
    const uint32_t number = fields.tag() >> 3;
    count +=
        number >= v1::Config::kFeaturesFieldNumber && number <= v1::Config::kItemFeaturesFieldNumber
            ? 1
            : 0;
  }
  return count;
}

}  // namespace

ConfigStore::ConfigStore(const ServerOptions& options, ServiceMetrics& metrics)
    : options_(options), metrics_(metrics) {}

absl::StatusOr<ConfigStore::Handle> ConfigStore::Find(const std::string& id_or_name) {
  if (Handle config = Lookup(id_or_name)) return config;
  return Refusal(v1::REASON_UNKNOWN_CONFIG, "no config has the ID or name " + Quote(id_or_name));
}

ConfigStore::Handle ConfigStore::Lookup(const std::string& id_or_name) {
  const std::lock_guard lock(mutex_);
  Handle config;
  if (const auto by_name = named_.find(id_or_name); by_name != named_.end()) {
    config = by_name->second;
  } else if (const auto by_id = named_by_id_.find(id_or_name); by_id != named_by_id_.end()) {
    config = by_id->second;
  } else if (const auto it = cached_by_id_.find(id_or_name); it != cached_by_id_.end()) {
    cached_.splice(cached_.begin(), cached_, it->second);
    cached_.front().last_used = Clock::now();
    TryToLabel(cached_.front());
    config = cached_.front().config;
  }
  (config ? metrics_.cache_hits : metrics_.cache_misses).Increment();
  return config;
}

absl::StatusOr<v1::Config> ConfigStore::Admit(std::string_view serialized) const {
  if (CountFeatures(serialized) > options_.max_features) {
    return LimitError("max-features", "the number of features", options_.max_features);
  }
  v1::Config config;
  if (!config.ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) {
    return Refusal(v1::REASON_INVALID_CONFIG,
                   "the config is not valid protobuf, or has text that is not UTF-8");
  }
  return Canonicalize(std::move(config));
}

absl::StatusOr<ConfigStore::Handle> ConfigStore::Register(std::string_view serialized) {
  // Small configs, the usual ones, need not queue behind a large one.
  constexpr size_t kLargeConfigBytes = size_t{64} << 10;
  std::unique_lock compiling(compile_mutex_, std::defer_lock);
  if (serialized.size() >= kLargeConfigBytes) compiling.lock();

  const absl::StatusOr<v1::Config> config = Admit(serialized);
  if (!config.ok()) return config.status();
  if (Handle known = Lookup(ConfigId(*config))) return known;
  if (!options_.client_configs) {
    return Refusal(v1::REASON_INVALID_CONFIG,
                   "this server takes no configs from clients; name one of its own");
  }
  const absl::StatusOr<std::shared_ptr<const Plan>> plan = Plan::Compile(*config);
  if (!plan.ok()) return plan.status();
  const size_t bytes = (*plan)->MemoryBytes();
  if (bytes > options_.cache_bytes)
    return LimitError("cache-bytes", "the compiled config's size", options_.cache_bytes);
  Cached cached{std::make_shared<StoredConfig>(StoredConfig{*plan, "", overflow_}), bytes,
                CountFeatureSeries(**plan),
                /*labelled=*/false, Clock::now()};

  const std::lock_guard lock(mutex_);
  if (const auto it = cached_by_id_.find((*plan)->id()); it != cached_by_id_.end())
    return it->second->config;
  while (cached_bytes_ + bytes > options_.cache_bytes) EvictOldest();
  TryToLabel(cached);
  overflowed_ |= !cached.labelled;
  cached_.push_front(std::move(cached));
  cached_by_id_[(*plan)->id()] = cached_.begin();
  cached_bytes_ += bytes;
  metrics_.cache_bytes.Set(static_cast<double>(cached_bytes_));
  return cached_.front().config;
}

void ConfigStore::TryToLabel(Cached& cached) {
  if (cached.labelled || labels_.size() >= options_.max_metric_configs ||
      feature_series_ + cached.series > options_.max_feature_series) {
    return;
  }
  const std::shared_ptr<const Plan> plan = cached.config->plan;
  const std::string label = plan->id().substr(0, kLabelDigits);
  if (!labels_.insert(label).second) return;  // Another ID starts the same way.
  feature_series_ += cached.series;
  cached.labelled = true;
  cached.config =
      std::make_shared<StoredConfig>(StoredConfig{plan, "", ConfigMetrics(label, plan)});
}

void ConfigStore::EvictOldest() {
  const Cached& oldest = cached_.back();
  if (oldest.labelled) {
    labels_.erase(oldest.config->metrics.label());
    feature_series_ -= oldest.series;
  }
  cached_bytes_ -= oldest.bytes;
  cached_by_id_.erase(oldest.config->plan->id());
  cached_.pop_back();
  metrics_.cache_evictions.Increment();
  metrics_.cache_bytes.Set(static_cast<double>(cached_bytes_));
}

void ConfigStore::EvictIdle(Clock::time_point cutoff) {
  const std::lock_guard lock(mutex_);
  while (!cached_.empty() && cached_.back().last_used < cutoff) EvictOldest();
}

absl::Status ConfigStore::CheckName(const std::string& name) {
  const auto all = [&](auto allowed) { return std::all_of(name.begin(), name.end(), allowed); };
  if (!IsUtf8(name) || !all([](char c) { return !absl::ascii_iscntrl(c); })) {
    return absl::InvalidArgumentError("a config's name must be UTF-8 with no control characters");
  }
  if (name == kOverflowLabel ||
      ((name.size() == kIdDigits || name.size() == kLabelDigits) && all(absl::ascii_isxdigit))) {
    return absl::InvalidArgumentError(
        "a config's name may not be _other, nor 12 or 64 hexadecimal digits like an ID");
  }
  return absl::OkStatus();
}

void ConfigStore::SetNamed(const std::string& name, std::shared_ptr<const Plan> plan) {
  const std::lock_guard lock(mutex_);
  if (plan == nullptr) {
    named_.erase(name);
  } else {
    Handle& config = named_[name];
    ConfigMetrics metrics = config ? config->metrics.Revise(plan) : ConfigMetrics(name, plan);
    config =
        std::make_shared<StoredConfig>(StoredConfig{std::move(plan), name, std::move(metrics)});
  }
  named_by_id_.clear();
  for (const auto& [unused, config] : named_) named_by_id_.emplace(config->plan->id(), config);
}

std::vector<ConfigStore::Handle> ConfigStore::List() const {
  std::vector<Handle> configs;
  const std::lock_guard lock(mutex_);
  configs.reserve(named_.size() + cached_.size());
  for (const auto& [unused, config] : named_) configs.push_back(config);
  for (const Cached& cached : cached_) configs.push_back(cached.config);
  return configs;
}

std::vector<ConfigSnapshot> ConfigStore::Snapshots() const {
  std::vector<ConfigSnapshot> snapshots;
  for (const Handle& config : List()) {
    if (config->metrics.label() != kOverflowLabel) snapshots.push_back(config->metrics.Snapshot());
  }
  const std::lock_guard lock(mutex_);
  if (overflowed_) snapshots.push_back(overflow_.Snapshot());
  return snapshots;
}

}  // namespace exparse

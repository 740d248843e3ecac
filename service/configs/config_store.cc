#include "service/configs/config_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "service/metrics/config_series.h"

namespace exparse {
namespace {

constexpr size_t kIdDigits = 64;
constexpr size_t kLabelDigits = 12;

absl::Status NoClientConfigs() {
  return Refusal(v1::REASON_INVALID_CONFIG,
                 "this server takes no configs from clients; name one of its own");
}

}  // namespace

std::string StoredConfig::ShownId() const {
  return plan->id().substr(0, name.empty() ? kLabelDigits : kIdDigits);
}

ConfigStore::ConfigStore(const ServerOptions& options, MemoryBudget& budget,
                         ServiceMetrics& metrics)
    : options_(options),
      budget_(budget),
      metrics_(metrics),
      serialized_configs_(budget.policy().serialized_configs, budget) {}

size_t ConfigStore::BytesBesidePlan(size_t features) {
  constexpr size_t kEntryBytes = 640;  // Its nodes in the list and the maps, with its ID.
  return kEntryBytes + ConfigMetrics::BytesFor(features);
}

absl::StatusOr<ConfigStore::Handle> ConfigStore::Find(const std::string& id_or_name) {
  if (Handle config = Lookup(id_or_name)) return config;
  return Refusal(v1::REASON_UNKNOWN_CONFIG, "no config has the ID or name " + Quote(id_or_name));
}

ConfigStore::Handle ConfigStore::Lookup(const std::string& id_or_name) {
  const MutexLock lock(mutex_);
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

// Any serialized form of a config decodes to less than its canonical form takes, with room to
// spare.
bool ConfigStore::MightBeNamed(const DecodedSize& size) const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(named_, [&](const auto& entry) {
    const Plan& plan = *entry.second->plan;
    return plan.features().size() == size.features && size.bytes <= 4 * plan.ConfigBytes();
  });
}

absl::StatusOr<ConfigStore::Handle> ConfigStore::Register(std::string_view serialized,
                                                          Meter& meter) {
  const std::optional<std::string> known_id = serialized_configs_.IdOf(serialized);
  if (Handle known = known_id ? Lookup(*known_id) : nullptr) return known;
  const absl::StatusOr<DecodedSize> size =
      MeasureMessage(serialized, *v1::Config::descriptor(), meter);
  if (!size.ok()) return size.status();
  if (!options_.client_configs && !MightBeNamed(*size)) return NoClientConfigs();
  const size_t features = size->features;
  if (features > options_.max_features)
    return LimitError("max-features", "the number of features", options_.max_features);

  absl::StatusOr<v1::Config> decoded = DecodeConfig(serialized, *size, meter);
  if (!decoded.ok()) return decoded.status();
  // These are not in the ID, so one client's must not be kept for another.
  for (const v1::Section section : kSections) {
    for (v1::FeatureSpec& spec : SpecsOf(*decoded, section)) spec.clear_drift();
  }
  absl::StatusOr<CheckedConfig> checked = CheckConfig(*std::move(decoded), meter);
  if (!checked.ok()) return checked.status();
  if (Handle known = known_id ? nullptr : Lookup(checked->id)) {
    // Only now, since most clients send a config once and its ID from then on.
    serialized_configs_.Add(serialized, checked->id);
    return known;
  }
  if (!options_.client_configs) return NoClientConfigs();

  const size_t bytes = checked->plan_bytes + BytesBesidePlan(features);
  if (bytes > options_.cache_bytes)
    return LimitError("cache-bytes", "the compiled config's size", options_.cache_bytes);
  if (!meter.allowance().Take(BytesBesidePlan(features))) return WhyStopped(meter.allowance());
  absl::StatusOr<std::shared_ptr<const Plan>> plan = BuildPlan(*std::move(checked), meter);
  if (!plan.ok()) return plan.status();
  return Insert(*std::move(plan), bytes);
}

ConfigStore::Handle ConfigStore::Insert(std::shared_ptr<const Plan> plan, size_t bytes) {
  auto memory = std::make_shared<const Reservation>(Reservation::ForConfig(budget_, bytes));
  Cached cached{
      std::make_shared<StoredConfig>(StoredConfig{plan, "", overflow_, std::move(memory)}), bytes,
      CountFeatureSeries(*plan), /*labelled=*/false, Clock::now()};
  std::list<Cached> evicted;
  const MutexLock lock(mutex_);
  if (const auto it = cached_by_id_.find(plan->id()); it != cached_by_id_.end())
    return it->second->config;
  while (cached_bytes_ + bytes > options_.cache_bytes) EvictOldest(evicted);
  TryToLabel(cached);
  overflowed_ |= !cached.labelled;
  cached_.push_front(std::move(cached));
  cached_by_id_[plan->id()] = cached_.begin();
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
  const std::string label = cached.config->ShownId();
  if (!labels_.insert(label).second) return;  // Another ID starts the same way.
  feature_series_ += cached.series;
  cached.labelled = true;
  cached.config = std::make_shared<StoredConfig>(
      StoredConfig{plan, "", ConfigMetrics(label, plan), cached.config->memory});
}

void ConfigStore::EvictOldest(std::list<Cached>& evicted) {
  const Cached& oldest = cached_.back();
  if (oldest.labelled) {
    labels_.erase(oldest.config->metrics.label());
    feature_series_ -= oldest.series;
  }
  cached_bytes_ -= oldest.bytes;
  cached_by_id_.erase(oldest.config->plan->id());
  evicted.splice(evicted.end(), cached_, std::prev(cached_.end()));
  metrics_.cache_evictions.Increment();
  metrics_.cache_bytes.Set(static_cast<double>(cached_bytes_));
}

void ConfigStore::EvictIdle(Clock::time_point cutoff) {
  serialized_configs_.ForgetIdle(cutoff);
  std::list<Cached> evicted;
  const MutexLock lock(mutex_);
  while (!cached_.empty() && cached_.back().last_used < cutoff) EvictOldest(evicted);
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

void ConfigStore::SetNamed(const std::string& name, std::shared_ptr<const Plan> plan,
                           std::shared_ptr<const Comparison> comparison) {
  Handle before;
  {
    const MutexLock lock(mutex_);
    if (const auto it = named_.find(name); it != named_.end()) before = it->second;
  }
  Handle after;
  if (plan != nullptr) {
    const size_t bytes = plan->MemoryBytes() + BytesBesidePlan(plan->features().size());
    ConfigMetrics metrics = before ? before->metrics.Revise(plan) : ConfigMetrics(name, plan);
    after = std::make_shared<StoredConfig>(StoredConfig{
        std::move(plan), name, std::move(metrics),
        std::make_shared<const Reservation>(Reservation::ForConfig(budget_, bytes)),
        comparison ? std::make_shared<DriftWatch>(name, std::move(comparison), budget_) : nullptr});
  }
  const MutexLock lock(mutex_);
  named_.erase(name);
  if (after != nullptr) named_[name] = std::move(after);
  named_by_id_.clear();
  for (const auto& [unused, config] : named_) {
    // Of several names for one ID, the first with a baseline gets the requests that give no name.
    Handle& chosen = named_by_id_[config->plan->id()];
    if (chosen == nullptr || (config->drift && !chosen->drift)) chosen = config;
  }
}

void ConfigStore::AdvanceDrift(Clock::time_point now) const {
  std::vector<std::shared_ptr<DriftWatch>> watches;
  {
    const MutexLock lock(mutex_);
    for (const auto& [unused, config] : named_) {
      if (config->drift) watches.push_back(config->drift);
    }
  }
  for (const auto& watch : watches) watch->Advance(now);
}

void ConfigStore::ReviewMetrics(Clock::time_point now) const {
  overflow_.Review(now);
  for (const Handle& config : List()) {
    if (config->metrics.label() != kOverflowLabel) config->metrics.Review(now);
  }
}

std::vector<ConfigStore::Handle> ConfigStore::List() const {
  std::vector<Handle> configs;
  const MutexLock lock(mutex_);
  configs.reserve(named_.size() + cached_.size());
  for (const auto& [unused, config] : named_) configs.push_back(config);
  for (const Cached& cached : cached_) configs.push_back(cached.config);
  return configs;
}

std::optional<std::vector<ConfigSnapshot>> ConfigStore::Snapshots(Allowance& allowance,
                                                                  const std::string* label) const {
  const auto is_wanted = [&](const ConfigMetrics& metrics) {
    return label == nullptr || metrics.label() == *label;
  };
  std::vector<ConfigSnapshot> snapshots;
  for (const Handle& config : List()) {
    if (config->metrics.label() == kOverflowLabel || !is_wanted(config->metrics)) continue;
    if (!allowance.Take(ConfigMetrics::BytesFor(config->plan->features().size())))
      return std::nullopt;
    snapshots.push_back(config->metrics.Snapshot());
    snapshots.back().shown_id = config->ShownId();
    if (config->drift) snapshots.back().drift = config->drift->view();
  }
  const MutexLock lock(mutex_);
  if (overflowed_ && is_wanted(overflow_)) snapshots.push_back(overflow_.Snapshot());
  return snapshots;
}

}  // namespace exparse

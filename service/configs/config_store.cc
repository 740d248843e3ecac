#include "service/configs/config_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "service/metrics/config_series.h"
#include "service/process/log.h"

namespace exparse {
namespace {

// A request can be retried, but the callers of a version that is dropped have no such remedy. So
// only the loading of a config drops a version that has been used this lately.
constexpr std::chrono::minutes kInUseFor(1);

absl::Status NoClientConfigs() {
  return Refusal(v1::REASON_INVALID_CONFIG,
                 "this server takes no configs from clients; name one of its own");
}

}  // namespace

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

absl::StatusOr<ConfigStore::Handle> ConfigStore::Find(const std::string& reference) {
  if (Handle config = LookupAndCount(reference)) return config;
  return Unknown(reference);
}

absl::Status ConfigStore::Unknown(const std::string& reference) const {
  const std::optional<PinnedName> pinned = SplitPinnedName(reference);
  const MutexLock lock(mutex_);
  const Handle current = pinned ? named_.Current(pinned->name) : nullptr;
  if (!pinned || current == nullptr)
    return Refusal(v1::REASON_UNKNOWN_CONFIG,
                   "no config has the ID or name " + ShownReference(reference));
  const char* const cause = pinned->digits.size() < kShortIdDigits
                                ? "a version takes at least 12 digits of its ID"
                                : "a replica has a version only once it has loaded it, and keeps a "
                                  "replaced one only while that is in use";
  return Refusal(
      v1::REASON_UNKNOWN_CONFIG,
      absl::StrCat("this replica lacks the version ", ShownReference(reference), ", and is at ",
                   current->plan->id().substr(0, kShortIdDigits), "; ", cause));
}

ConfigMetrics ConfigStore::MetricsFor(const std::string& reference) {
  Handle config = Lookup(reference);
  if (const std::optional<PinnedName> pinned = SplitPinnedName(reference);
      pinned && config == nullptr)
    config = Lookup(pinned->name);
  if (config != nullptr) return config->metrics;
  return reference.empty() || IsConfigId(reference) ? metrics_.without_config
                                                    : metrics_.unknown_config;
}

ConfigStore::Handle ConfigStore::LookupAndCount(const std::string& reference) {
  Handle config = Lookup(reference);
  (config ? metrics_.cache_hits : metrics_.cache_misses).Increment();
  return config;
}

ConfigStore::Handle ConfigStore::Lookup(const std::string& reference) {
  Handle named;
  {
    const MutexLock lock(mutex_);
    if (Handle current = named_.Current(reference)) return current;
    bool is_shared = false;
    named = named_.FindById(reference, is_shared);
    if (named != nullptr && !is_shared) return named;
    if (const auto it = cached_by_id_.find(reference); it != cached_by_id_.end()) {
      cached_.splice(cached_.begin(), cached_, it->second);
      cached_.front().last_used = Clock::now();
      TryToLabel(cached_.front());
      return cached_.front().config;
    }
    if (named == nullptr) {
      const std::optional<PinnedName> pinned = SplitPinnedName(reference);
      return pinned ? named_.Find(*pinned) : nullptr;
    }
  }
  // Nothing tells which of the names is meant, so the call is counted as a client's config is.
  return Insert(named->plan, 0, named->memory);
}

// Any serialized form of a config decodes to less than its canonical form takes, with room to
// spare.
bool ConfigStore::MightBeNamed(const DecodedSize& size) const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(named_.versions(), [&](const auto& entry) {
    const Plan& plan = *entry.second.config->plan;
    return plan.features().size() == size.features && size.bytes <= 4 * plan.ConfigBytes();
  });
}

absl::StatusOr<ConfigStore::Handle> ConfigStore::Register(std::string_view serialized,
                                                          Meter& meter) {
  const std::optional<std::string> known_id = serialized_configs_.IdOf(serialized);
  if (Handle known = known_id ? LookupAndCount(*known_id) : nullptr) return known;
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
  if (Handle known = known_id ? nullptr : LookupAndCount(checked->id)) {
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
  return Insert(*std::move(plan), bytes,
                std::make_shared<const Reservation>(Reservation::ForConfig(budget_, bytes)));
}

ConfigStore::Handle ConfigStore::Insert(std::shared_ptr<const Plan> plan, size_t bytes,
                                        std::shared_ptr<const Reservation> memory) {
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

void ConfigStore::EvictUnshared(const NamedConfigs::Dropped& dropped) {
  std::list<Cached> evicted;  // `dropped` keeps their plans.
  for (const Handle& config : dropped) {
    const auto it = cached_by_id_.find(config->plan->id());
    if (it == cached_by_id_.end() || it->second->bytes > 0) continue;
    cached_.splice(cached_.end(), cached_, it->second);
    EvictOldest(evicted);
  }
}

void ConfigStore::EvictIdle(Clock::time_point cutoff) {
  serialized_configs_.ForgetIdle(cutoff);
  DropReplaced(cutoff, "it is idle", [](const NamedConfigs&) { return true; });
  DropReplaced(Clock::now() - kInUseFor, "other versions need its memory (memory-budget)",
               [&](const NamedConfigs& named) {
                 return named.replaced_count() > 1 &&
                        named.replaced_bytes() > budget_.policy().replaced_configs;
               });
  std::list<Cached> evicted;
  const MutexLock lock(mutex_);
  while (!cached_.empty() && cached_.back().last_used < cutoff) EvictOldest(evicted);
}

void ConfigStore::DropReplaced(Clock::time_point cutoff, const char* cause,
                               absl::FunctionRef<bool(const NamedConfigs&)> needed) {
  while (true) {
    NamedConfigs::Dropped dropped;
    {
      const MutexLock lock(mutex_);
      if (named_.replaced_bytes() == 0 || !needed(named_) || !named_.DropIdlest(cutoff, dropped))
        return;
      EvictUnshared(dropped);
    }
    Log(Severity::kInfo, "version_dropped",
        {{"name", dropped[0]->name}, {"id", dropped[0]->plan->id()}, {"cause", cause}});
  }
}

void ConfigStore::MakeRoomFor(size_t bytes) {
  DropReplaced(Clock::time_point::max(), "a config file needs its memory (memory-budget)",
               [&](const NamedConfigs& named) {
                 const size_t needed = budget_.held_by_configs() + bytes;
                 return needed > budget_.policy().common_share &&
                        needed - named.replaced_bytes() <= budget_.policy().common_share;
               });
}

void ConfigStore::MakeRoomForRequests() {
  DropReplaced(Clock::now() - kInUseFor, "requests need its memory (memory-budget)",
               [](const NamedConfigs&) { return true; });
}

absl::Status ConfigStore::CheckName(const std::string& name) {
  const auto all = [&](auto allowed) { return std::all_of(name.begin(), name.end(), allowed); };
  if (!IsUtf8(name) || !all([](char c) { return !absl::ascii_iscntrl(c); })) {
    return absl::InvalidArgumentError("a config's name must be UTF-8 with no control characters");
  }
  if (const std::optional<PinnedName> pinned = SplitPinnedName(name);
      pinned && pinned->digits.size() >= kShortIdDigits)
    return absl::InvalidArgumentError("a config's name may not look like NAME@ID");
  if (name == kOverflowLabel || name == kWithoutConfigLabel || name == kUnknownConfigLabel ||
      ((name.size() == kIdDigits || name.size() == kShortIdDigits) && all(absl::ascii_isxdigit))) {
    return absl::InvalidArgumentError(
        "a config's name may not be _other, _none or _unknown, nor 12 or 64 hexadecimal digits "
        "like an ID");
  }
  return absl::OkStatus();
}

void ConfigStore::SetNamed(const std::string& name, std::shared_ptr<const Plan> plan,
                           std::shared_ptr<const Comparison> comparison) {
  Handle before;
  {
    const MutexLock lock(mutex_);
    before = named_.Current(name);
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
  NamedConfigs::Dropped dropped;
  std::vector<std::string> names;
  {
    const MutexLock lock(mutex_);
    named_.Set(name, after, dropped);
    EvictUnshared(dropped);
    if (after != nullptr) names = named_.NamesOf(after->plan->id());
  }
  if (names.size() > 1) {
    Log(Severity::kWarning, "configs_share_an_id",
        {{"names", absl::StrJoin(names, ", ")},
         {"cause",
          "a call that gives the ID or the specs, and no name, is counted and judged under none of "
          "them"}});
  }
}

std::vector<NamedConfigs::Version> ConfigStore::Versions() const {
  std::vector<NamedConfigs::Version> versions;
  const MutexLock lock(mutex_);
  for (const auto& [unused, version] : named_.versions()) versions.push_back(version);
  return versions;
}

void ConfigStore::AdvanceDrift(Clock::time_point now) const {
  for (const NamedConfigs::Version& version : Versions()) {
    if (version.config->drift) version.config->drift->Advance(now);
  }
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
  for (const auto& [unused, version] : named_.versions()) {
    if (version.is_current) configs.push_back(version.config);
  }
  for (const Cached& cached : cached_) configs.push_back(cached.config);
  return configs;
}

std::optional<std::vector<ConfigSnapshot>> ConfigStore::Snapshots(Allowance& allowance,
                                                                  const std::string* label) const {
  const auto is_wanted = [&](const ConfigMetrics& metrics) {
    return label == nullptr || metrics.label() == *label;
  };
  std::vector<ConfigSnapshot> snapshots;
  const std::vector<NamedConfigs::Version> versions = Versions();
  for (const Handle& config : List()) {
    if (config->metrics.label() == kOverflowLabel || !is_wanted(config->metrics)) continue;
    if (!allowance.Take(ConfigMetrics::BytesFor(config->plan->features().size())))
      return std::nullopt;
    ConfigSnapshot& snapshot = snapshots.emplace_back(config->metrics.Snapshot());
    snapshot.shown_id = config->ShownId();
    snapshot.is_named = !config->name.empty();
    if (config->drift) snapshot.AddVerdicts(snapshot.drift = config->drift->view());
    for (const auto& [replaced, is_current, last_used, last_pinned] : std::ranges::equal_range(
             versions, config->name, {},
             [](const auto& version) -> const std::string& { return version.config->name; })) {
      if (is_current) continue;
      snapshot.replaced.push_back({replaced->plan->id(), Clock::now() - last_used});
      if (replaced->drift) snapshot.AddVerdicts(replaced->drift->view());
    }
  }
  const MutexLock lock(mutex_);
  if (overflowed_ && is_wanted(overflow_)) snapshots.push_back(overflow_.Snapshot());
  return snapshots;
}

}  // namespace exparse

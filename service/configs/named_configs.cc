#include "service/configs/named_configs.h"

#include <algorithm>
#include <tuple>

namespace exparse {

NamedConfigs::Handle NamedConfigs::Current(const std::string& name) const {
  const auto found = current_.find(name);
  return found == current_.end() ? nullptr : found->second;
}

NamedConfigs::Handle NamedConfigs::Use(Version& version) {
  version.last_used = version.last_pinned = Clock::now();
  return version.config;
}

NamedConfigs::Handle NamedConfigs::Find(const PinnedName& pinned) {
  const auto matches = [&](Versions::iterator it) {
    return it != versions_.end() && it->first.first == pinned.name &&
           it->first.second.starts_with(pinned.digits);
  };
  const auto first = versions_.lower_bound({pinned.name, pinned.digits});
  return pinned.digits.size() >= kShortIdDigits && matches(first) && !matches(std::next(first))
             ? Use(first->second)
             : nullptr;
}

NamedConfigs::Handle NamedConfigs::FindById(const std::string& id, bool& is_shared) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return nullptr;
  is_shared = found->second.size() > 1;
  return Use(found->second[0]->second);
}

std::vector<std::string> NamedConfigs::NamesOf(const std::string& id) const {
  std::vector<std::string> names;
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    for (const auto& version : found->second) names.push_back(version->first.first);
  }
  return names;
}

NamedConfigs::Versions::iterator NamedConfigs::Erase(Versions::iterator version, Dropped& dropped) {
  const auto same_id = by_id_.find(version->first.second);
  std::erase(same_id->second, version);
  if (same_id->second.empty()) by_id_.erase(same_id);
  if (!version->second.is_current) replaced_bytes_ -= version->second.config->bytes();
  dropped.push_back(std::move(version->second.config));
  return versions_.erase(version);
}

void NamedConfigs::Set(const std::string& name, Handle config, Dropped& dropped) {
  for (auto it = versions_.lower_bound({name, ""});
       it != versions_.end() && it->first.first == name;) {
    if (config == nullptr || it->first.second == config->plan->id()) {
      it = Erase(it, dropped);
      continue;
    }
    if (Version& version = (it++)->second; std::exchange(version.is_current, false)) {
      version.last_used = Clock::now();
      replaced_bytes_ += version.config->bytes();
    }
  }
  current_.erase(name);
  if (config == nullptr) return;
  const std::string& id = config->plan->id();
  by_id_[id].push_back(versions_.emplace(std::pair(name, id), Version{config, true, {}}).first);
  current_[name] = std::move(config);
}

bool NamedConfigs::DropIdlest(Clock::time_point cutoff, Dropped& dropped) {
  const auto stays = [&](const Version& version) {
    return version.is_current || version.last_used >= cutoff;
  };
  const auto idlest = std::ranges::min_element(versions_, {}, [&](const auto& entry) {
    return std::tuple(stays(entry.second), entry.second.last_pinned, entry.second.last_used);
  });
  if (idlest == versions_.end() || stays(idlest->second)) return false;
  Erase(idlest, dropped);
  return true;
}

}  // namespace exparse

#include "service/configs/serialized_configs.h"

#include "absl/hash/hash.h"

namespace exparse {

std::optional<std::string> SerializedConfigs::IdOf(std::string_view serialized) {
  const size_t hash = absl::Hash<std::string_view>()(serialized);
  std::shared_ptr<const SerializedConfig> serialized_config;
  {
    const MutexLock lock(mutex_);
    const auto found = by_hash_.find(hash);
    if (found == by_hash_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    entries_.front().last_used = Clock::now();
    serialized_config = entries_.front().serialized_config;
  }
  if (serialized_config->serialized != serialized) return std::nullopt;
  return serialized_config->id;
}

void SerializedConfigs::Add(std::string_view serialized, const std::string& id) {
  constexpr size_t kEntryBytes = 384;  // Its nodes and its ID.
  const size_t bytes = serialized.size() + kEntryBytes;
  if (bytes > limit_) return;
  Entry entry{absl::Hash<std::string_view>()(serialized),
              std::make_shared<const SerializedConfig>(SerializedConfig{
                  std::string(serialized), id, Reservation::ForConfig(budget_, bytes)}),
              Clock::now()};
  const MutexLock lock(mutex_);
  if (by_hash_.contains(entry.hash)) return;
  while (bytes_ + bytes > limit_) ForgetOldest();
  bytes_ += bytes;
  entries_.push_front(std::move(entry));
  by_hash_[entries_.front().hash] = entries_.begin();
}

void SerializedConfigs::ForgetIdle(Clock::time_point cutoff) {
  const MutexLock lock(mutex_);
  while (!entries_.empty() && entries_.back().last_used < cutoff) ForgetOldest();
}

void SerializedConfigs::ForgetOldest() {
  bytes_ -= entries_.back().serialized_config->memory.bytes();
  by_hash_.erase(entries_.back().hash);
  entries_.pop_back();
}

}  // namespace exparse

#include "core/scan/key_counter.h"

#include <algorithm>
#include <bitset>

#include "absl/types/span.h"
#include "core/decode/wire.h"

namespace exparse {

// A quick hash of a key's first and last bytes. Keys in different buckets are different.
inline size_t KeyCounter::BucketOf(std::string_view key) {
  const size_t window = std::min<size_t>(key.size(), 8);
  const uint64_t first = wire::Load<uint64_t>(key.data()) << 8 * (8 - window);
  const uint64_t last = wire::Load<uint64_t>(key.data() + key.size() - window) << 8 * (8 - window);
  return ((first ^ first >> 29) * 0x9E3779B97F4A7C15 + (last ^ last >> 31) * 0xC2B2AE3D27D4EB4F) >>
         (64 - kBucketBits);
}

bool KeyCounter::Start(size_t slots, Allowance& allowance) {
  if (!allowance.Fit(last_seen_, slots) || !allowance.Fit(bucket_last_seen_, 1 << kBucketBits))
    return false;
  bucket_last_seen_.resize(1 << kBucketBits);
  if (last_seen_.size() < slots) last_seen_.resize(slots);
  ++record_;
  requested_ = 0;
  others_.Resize(0);
  has_empty_key_ = false;
  next_slot_ = slots_.as<uint32_t>().data();
  next_other_ = others_.as<std::string_view>().data();
  return true;
}

void KeyCounter::Collect() {
  uint64_t* const last_seen = last_seen_.data();
  const uint64_t record = record_;
  size_t requested = requested_;
  for (const uint32_t* slot = slots_.as<uint32_t>().data(); slot != next_slot_; ++slot)
    requested += std::exchange(last_seen[*slot], record) != record ? 1 : 0;
  requested_ = requested;
  others_.Resize(static_cast<size_t>(reinterpret_cast<char*>(next_other_) - others_.data()));
}

bool KeyCounter::Reserve(size_t bytes, Allowance& allowance) {
  constexpr size_t kLeastEntryBytes = 6;
  const size_t keys = bytes / kLeastEntryBytes + 1;
  Collect();
  const bool reserved = slots_.Reserve(keys * sizeof(uint32_t), allowance) &&
                        others_.Reserve(keys * sizeof(std::string_view), allowance);
  next_slot_ = slots_.as<uint32_t>().data();
  next_other_ = others_.as<std::string_view>().end();
  return reserved;
}

bool KeyCounter::Finish(const KeySet* counted, size_t& count, Meter& meter) {
  Collect();
  absl::Span<std::string_view> keys = others_.as<std::string_view>();
  if (counted != nullptr) {
    const auto is_counted = [&](std::string_view key) {
      return !meter.Spend(Meter::kStep + key.size()) || counted->Contains(key);
    };
    keys.remove_suffix(std::ranges::remove_if(keys, is_counted).size());
    has_empty_key_ = has_empty_key_ && !counted->Contains({});
  }
  count = requested_ + (has_empty_key_ ? 1 : 0) + keys.size();
  if (!meter.Spend(keys.size() * Meter::kStep)) return false;
  const auto shares_a_bucket = [&](std::string_view key) {
    return std::exchange(bucket_last_seen_[BucketOf(key)], record_) == record_;
  };
  const auto* next = std::ranges::find_if(keys, shares_a_bucket);
  if (next == keys.end()) return true;

  // Only the keys that share a bucket need comparing.
  std::bitset<size_t{1} << kBucketBits> shared;
  for (; next != keys.end(); ++next) {
    if (shares_a_bucket(*next)) shared[BucketOf(*next)] = true;
  }
  if (!suspects_.Reset(keys.data(), meter)) return false;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!shared[BucketOf(keys[i])]) continue;
    if (!suspects_.Insert(i, meter)) return false;
    --count;
  }
  count += suspects_.size();
  return true;
}

}  // namespace exparse

#include "core/scan/key_counter.h"

#include <algorithm>
#include <bitset>

#include "absl/types/span.h"
#include "core/decode/wire.h"

namespace exparse {
namespace {

constexpr int kBucketBits = 11;

// A quick hash of a key's first and last bytes. Keys in different buckets are different.
size_t BucketOf(std::string_view key) {
  const size_t window = std::min<size_t>(key.size(), 8);
  const uint64_t first = wire::Load<uint64_t>(key.data()) << 8 * (8 - window);
  const uint64_t last = wire::Load<uint64_t>(key.data() + key.size() - window) << 8 * (8 - window);
  return ((first ^ first >> 29) * 0x9E3779B97F4A7C15 + (last ^ last >> 31) * 0xC2B2AE3D27D4EB4F) >>
         (64 - kBucketBits);
}

}  // namespace

bool KeyCounter::Start(size_t slots, Allowance& allowance) {
  if (!allowance.Fit(last_seen_, slots)) return false;
  if (last_seen_.size() < slots) last_seen_.resize(slots);
  ++record_;
  requested_ = 0;
  others_.Resize(0);
  has_empty_key_ = false;
  return true;
}

bool KeyCounter::Finish(size_t& count, Meter& meter) {
  const absl::Span<const std::string_view> keys = others_.as<std::string_view>();
  count = requested_ + (has_empty_key_ ? 1 : 0) + keys.size();
  std::bitset<size_t{1} << kBucketBits> used;
  const auto* repeat = keys.begin();
  for (; repeat != keys.end(); ++repeat) {
    auto bit = used[BucketOf(*repeat)];
    if (bit) break;
    bit = true;
  }
  if (repeat == keys.end()) return true;

  // Only the keys that share a bucket need comparing.
  decltype(used) shared;
  for (const auto* key = repeat; key != keys.end(); ++key) {
    if (!meter.Spend(Meter::kStep)) return false;
    const size_t bucket = BucketOf(*key);
    (used[bucket] ? shared : used)[bucket] = true;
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

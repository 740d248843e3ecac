#include "core/scan/key_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace exparse {
namespace {

constexpr size_t kWindow = sizeof(uint64_t);
// A sparse table rejects most unrequested keys at once, but must stay in cache.
constexpr size_t kBucketsPerKey = 16;
constexpr size_t kMinBuckets = 64;
// Bounds the search for a multiplier, which keeps the build linear.
constexpr size_t kMaxHashesPerGroup = 8192;
constexpr size_t kHashWork = 4 * Meter::kStep;

size_t PaddedSize(size_t size) {
  constexpr size_t kBlock = KeyTable::kKeyBlock;
  return (size / kBlock + 1) * kBlock;
}

}  // namespace

size_t KeyTable::LinesFor(size_t key_size) {
  return (sizeof(Entry) + PaddedSize(key_size) + sizeof(Line) - 1) / sizeof(Line);
}

size_t KeyTable::BytesFor(std::string_view key) {
  // The buckets and the map round up to a power of two.
  constexpr size_t kInMap = 58;
  const size_t entry = key.size() > kMaxProbeSize ? 0 : LinesFor(key.size()) * sizeof(Line);
  return 2 * kBucketsPerKey * sizeof(uint32_t) + kInMap + entry;
}

KeyTable::KeyTable(absl::Span<const std::string_view> keys, Meter& meter,
                   absl::Span<const ScalarPlace> scalars) {
  if (keys.empty()) return;
  const size_t buckets = std::bit_ceil(std::max(kMinBuckets, kBucketsPerKey * keys.size()));
  shift_ = static_cast<size_t>(std::countl_zero(buckets - 1));
  std::vector<Group> groups(kMaxProbeSize + 1);
  slots_.reserve(keys.size());
  size_t entry_lines = 0;
  for (uint32_t slot = 0; slot < keys.size(); ++slot) {
    const std::string_view key = keys[slot];
    if (!meter.Spend(2 * kHashWork)) return;
    slots_.emplace(key, slot);
    if (key.size() > kMaxProbeSize) continue;
    std::string& padded = groups[key.size()].emplace_back(key, slot).first;
    padded.resize(PaddedSize(key.size()));
    entry_lines += LinesFor(key.size());
  }
  const size_t lines = (sizeof(Rules) + buckets * sizeof(uint32_t)) / sizeof(Line);
  memory_.reserve(lines + entry_lines);
  memory_.resize(lines);
  for (size_t size = 0; size < groups.size(); ++size) {
    if (groups[size].empty()) continue;
    Rule rule;
    ChooseWindows(size, groups[size], rule, meter);
    if (!meter.Spend(kMaxHashesPerGroup)) return;
    ChooseMultipliers(size, groups[size], rule);
    Insert(size, groups[size], rule, scalars);
  }
}

size_t KeyTable::Find(std::string_view key) const {
  const auto it = slots_.find(key);
  return it == slots_.end() ? size() : it->second;
}

// Greedily, and from the end, where related keys tend to differ.
void KeyTable::ChooseWindows(size_t size, const Group& group, Rule& rule, Meter& meter) {
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> seen;
  size_t most = 0;
  for (size_t window = 0; window < rule.offsets.size(); ++window) {
    for (size_t end = std::max(size, kWindow); end >= kWindow && most < group.size(); --end) {
      seen.clear();
      for (const auto& [key, slot] : group) {
        if (!meter.Spend(kHashWork)) return;
        seen.emplace(wire::Load<uint64_t>(&key[end - kWindow]),
                     window == 0 ? 0 : wire::Load<uint64_t>(&key[rule.offsets[0]]));
      }
      if (seen.size() <= most) continue;
      most = seen.size();
      rule.offsets[window] = static_cast<uint8_t>(end - kWindow);
      rule.multipliers[window] = 1;  // In use.
    }
  }
  needs_two_windows_ |= rule.multipliers[1] != 0;
}

void KeyTable::ChooseMultipliers(size_t size, const Group& group, Rule& rule) {
  if (size == 0) {
    rule = {};  // The empty key has nothing to hash, and takes bucket 0.
    return;
  }
  std::mt19937_64 random(size);
  Rule trial = rule;
  size_t most = 0;
  for (size_t hashes = 0; hashes < kMaxHashesPerGroup && most < group.size();
       hashes += group.size()) {
    for (uint64_t& multiplier : trial.multipliers) {
      if (multiplier != 0) multiplier = (random() | 1) << 8 * (kWindow - std::min(size, kWindow));
    }
    absl::flat_hash_set<uint64_t> free_buckets;
    for (const auto& [key, slot] : group) {
      const uint64_t bucket = trial.Hash<true>(key.data()) >> shift_;
      if (bucket != 0 && Bucket(bucket) == 0) free_buckets.insert(bucket);
    }
    if (free_buckets.size() > most || hashes == 0) {
      most = free_buckets.size();
      rule = trial;
    }
  }
}

void KeyTable::Insert(size_t size, const Group& group, const Rule& rule,
                      absl::Span<const ScalarPlace> scalars) {
  for (size_t window = 0; window < rule.offsets.size(); ++window) {
    At<Rules>(0).multipliers[window][size] = rule.multipliers[window];
    At<Rules>(0).offsets[window][size] = rule.offsets[window];
  }
  for (const auto& [key, slot] : group) {
    uint32_t& at = Bucket(rule.Hash<true>(key.data()) >> shift_);
    if (at != 0) {
      At<Entry>(at).crowded = true;
      continue;
    }
    at = static_cast<uint32_t>(memory_.size() * sizeof(Line));
    memory_.resize(memory_.size() + LinesFor(size));
    const ScalarPlace place = scalars.empty() ? ScalarPlace() : scalars[slot];
    At<Entry>(at) = {.slot = slot,
                     .scalar_offset = static_cast<uint32_t>(place.first_cell * sizeof(ScalarCell)),
                     .scalar_tag = place.kind == ListKind::kNone ? kNoTag : TagOf(place.kind),
                     .key_mask = (uint32_t{2} << std::min(size, kKeyBlock - 1)) - 1,
                     .crowded = false,
                     .unused = {},
                     .size = static_cast<uint8_t>(size)};
    std::memcpy(&At<char>(at + sizeof(Entry)), key.data(), key.size());
  }
}

}  // namespace exparse

#include "core/decode/key_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace exparse {
namespace {

// Bounds the build on keys that were chosen to collide.
constexpr uint32_t kMaxDisplacementTries = 256;
constexpr int kMaxDoublings = 4;

}  // namespace

KeyTable::KeyTable(std::vector<std::string> keys) : keys_(std::move(keys)) {
  bool has_long_keys = false;
  slots_.reserve(keys_.size());
  for (size_t slot = 0; slot < keys_.size(); ++slot) {
    slots_.emplace(keys_[slot], static_cast<uint32_t>(slot));
    const size_t words = (keys_[slot].size() + 7) / 8;
    if (words > kMaxWords) {
      has_long_keys = true;
    } else {
      words_ = std::max(words_, words);
    }
  }
  if (has_long_keys) probe_limit_ = 8 * kMaxWords + 1;

  const size_t capacity = std::bit_ceil(keys_.size() + keys_.size() / 2 + 1);
  for (int doublings = 0; doublings <= kMaxDoublings; ++doublings) {
    if (Place(capacity << doublings)) return;
  }
  probe_limit_ = 0;  // Every lookup goes to Find.
  entries_ = std::vector<uint64_t>();
  displacements_ = std::vector<uint32_t>();
}

bool KeyTable::Place(size_t capacity) {
  struct Key {
    size_t group;
    size_t home;
    size_t slot;
  };
  const size_t mask = capacity - 1;
  const auto words_of = [&](size_t slot) {
    std::array<uint64_t, kMaxWords> words{};
    keys_[slot].copy(reinterpret_cast<char*>(words.data()), sizeof(words));
    return words;
  };
  std::vector<Key> keys;
  std::vector<uint32_t> group_sizes(capacity);
  for (size_t slot = 0; slot < keys_.size(); ++slot) {
    if (keys_[slot].size() > 8 * kMaxWords) continue;
    const uint64_t hash =
        Hash(keys_[slot].size(), words_of(slot).data(), std::min(words_, kMaxWords));
    keys.push_back({(hash >> 32) & mask, hash & mask, slot});
    ++group_sizes[keys.back().group];
  }
  // Large groups go first, while there is most room.
  std::sort(keys.begin(), keys.end(), [&](const Key& a, const Key& b) {
    return std::tuple(group_sizes[b.group], a.group, a.home) <
           std::tuple(group_sizes[a.group], b.group, b.home);
  });
  const auto inseparable = [](const Key& a, const Key& b) {
    return a.group == b.group && a.home == b.home;
  };
  if (std::adjacent_find(keys.begin(), keys.end(), inseparable) != keys.end()) return false;

  const size_t stride = words_ + 1;
  entries_.assign(capacity * stride, 0);
  displacements_.assign(capacity, 0);
  for (auto first = keys.begin(); first != keys.end();) {
    const auto last = first + group_sizes[first->group];
    uint32_t& displacement = displacements_[first->group];
    const auto entry_of = [&](const Key& key) {
      return &entries_[((key.home ^ displacement) & mask) * stride];
    };
    for (uint32_t tries = 0;
         std::any_of(first, last, [&](const Key& k) { return *entry_of(k) != 0; });) {
      if (++tries > kMaxDisplacementTries) return false;
      displacement += 0x9E3779B1;  // Odd, so it visits every entry, and far apart.
    }
    for (; first != last; ++first) {
      uint64_t* entry = entry_of(*first);
      entry[0] = uint64_t{miss() - first->slot} << 32 | keys_[first->slot].size();
      std::copy_n(words_of(first->slot).begin(), words_, entry + 1);
    }
  }
  return true;
}

}  // namespace exparse

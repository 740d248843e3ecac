// Maps the keys that a config requests to slots, equally fast in any key order.

#ifndef EXPARSE_CORE_DECODE_KEY_TABLE_H_
#define EXPARSE_CORE_DECODE_KEY_TABLE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/decode/wire.h"

namespace exparse {

// A perfect hash table, built in about linear time by "hash and displace": one
// part of a key's hash picks a displacement, which moves the other part to an
// entry that no other key has. Every byte of a key is hashed. A lookup has no
// branch that depends on the key, so shuffled and unrequested keys cost no
// mispredictions. Immutable once built.
class KeyTable {
 public:
  static constexpr size_t kMaxWords = 8;
  static constexpr size_t kMaxProbeSize = 127;

  KeyTable() : KeyTable(std::vector<std::string>()) {}
  // The slot of keys[i] is i. The keys are distinct.
  explicit KeyTable(std::vector<std::string> keys);
  KeyTable(KeyTable&&) = default;
  KeyTable& operator=(KeyTable&&) = default;

  // The slot of every key that is not in the table: one past the last.
  size_t miss() const { return keys_.size(); }
  // The 8-byte words in an entry: enough for the longest key, up to kMaxWords.
  size_t words() const { return words_; }

  size_t Find(std::string_view key) const {
    const auto it = slots_.find(key);
    return it == slots_.end() ? miss() : it->second;
  }

  // The table's fields by value, so that a loop can keep them in registers.
  template <size_t kWords>
  class Probe {
   public:
    // kWords is table.words().
    explicit Probe(const KeyTable& table)
        : entries_(table.entries_.data()),
          displacements_(table.displacements_.data()),
          mask_(table.displacements_.size() - 1),
          miss_(table.miss()) {}

    // As KeyTable::Find. `size` is below table.probe_limit(), and kWords words
    // are readable at `key`.
    size_t Find(const char* key, size_t size) const {
      std::array<uint64_t, kWords> words;
      LoadWords(key, size, words.data(), kWords);
      const uint64_t hash = Hash(size, words.data(), kWords);
      const uint64_t* entry =
          entries_ + ((hash ^ displacements_[(hash >> 32) & mask_]) & mask_) * (kWords + 1);
      uint64_t difference = static_cast<uint32_t>(entry[0]) ^ size;
#pragma GCC unroll 8
      for (size_t i = 0; i < kWords; ++i) difference |= entry[i + 1] ^ words[i];
      // Arithmetic, because a compiler would turn a condition into a branch.
      const size_t found = -static_cast<size_t>(difference == 0);
      return miss_ - ((entry[0] >> 32) & found);
    }

   private:
    const uint64_t* entries_;
    const uint32_t* displacements_;
    size_t mask_;
    size_t miss_;
  };

  // Probe answers for keys shorter than this; longer ones need Find.
  size_t probe_limit() const { return probe_limit_; }

 private:
  // kMaxProbeSize bytes of ones, then zeros.
  static constexpr auto kPrefixMasks = [] {
    std::array<char, kMaxProbeSize + 8 * kMaxWords> masks{};
    for (size_t i = 0; i < kMaxProbeSize; ++i) masks[i] = static_cast<char>(0xFF);
    return masks;
  }();

  // Loads `count` words at `key`, zeroing what lies past `size`.
  static void LoadWords(const char* key, size_t size, uint64_t* words, size_t count) {
    const char* mask = kPrefixMasks.data() + kMaxProbeSize - size;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; ++i) {
      words[i] = wire::Load<uint64_t>(key + 8 * i) & wire::Load<uint64_t>(mask + 8 * i);
    }
  }

  // Multiplies the words in pairs and folds the 128-bit products.
  static uint64_t Hash(size_t size, const uint64_t* words, size_t count) {
    static constexpr std::array<uint64_t, kMaxWords + 2> kSeeds = {
        0xb6f1c97d53a8e245, 0x8d2e74b1f09c6a37, 0xe3579a4cd816bf21, 0x94c8e21f6b7d05a3,
        0xc71b3d86a5f2494f, 0xa94d60f73ec1b859, 0xf2861ea9479bd36d, 0x9b35c7e28d04a6f1,
        0xd8a7493b1c6ef285, 0x86e9b5d0f3274c1b};
    uint64_t hash = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i += 2) {
      const uint64_t left = words[i] ^ kSeeds[i];
      const uint64_t right = i + 1 < count ? words[i + 1] ^ kSeeds[i + 1] : kSeeds[i + 1];
      const __uint128_t product = static_cast<__uint128_t>(left) * right;
      hash ^= static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    }
    return hash + size;
  }

  bool Place(size_t capacity);

  std::vector<std::string> keys_;
  absl::flat_hash_map<std::string_view, uint32_t> slots_;
  size_t words_ = 1;
  size_t probe_limit_ = kMaxProbeSize + 1;
  // Per entry, a header and the key's words. The header has the key's size in its
  // low half and miss() minus the slot in its high half, so zeros are a miss.
  std::vector<uint64_t> entries_;
  std::vector<uint32_t> displacements_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_KEY_TABLE_H_

// Maps the keys that a config requests to slots, equally fast in any key order.

#ifndef EXPARSE_CORE_SCAN_KEY_TABLE_H_
#define EXPARSE_CORE_SCAN_KEY_TABLE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/decode/wire.h"
#include "core/scan/scalar_cell.h"

namespace exparse {

// Hashing whole keys would be most of the cost of a parse. So for each key length the
// table picks the one or two 8-byte windows that tell its keys apart, wherever they
// lie, and a multiplier that sends them to buckets of their own. A lookup hashes the
// windows, and compares the one candidate whole. Most unrequested keys end at an empty
// bucket. The few keys that still share a bucket go to an ordinary hash map.
// Built in linear time, and immutable after.
class KeyTable {
 public:
  // Longer keys need Find.
  static constexpr size_t kMaxProbeSize = 127;
  // An entry's key is followed by at least one zero, up to a multiple of this.
  static constexpr size_t kKeyBlock = 32;

  static constexpr uint32_t kNoTag = UINT32_MAX;

  // The key follows it in memory.
  struct Entry {
    uint32_t slot;
    // For a scalar, where its column starts in the bytes of the table, and the tag of its list.
    uint32_t scalar_offset;
    uint32_t scalar_tag;  // It is kNoTag for other keys.
    uint32_t key_mask;    // A bit for each of the first kKeyBlock bytes of the encoded key.
    bool crowded;         // Other keys have this bucket too, and only Find knows them.
    std::array<uint8_t, 2> unused;
    uint8_t size;

    // The key's length and then its bytes, as a record has them.
    const char* encoded_key() const { return reinterpret_cast<const char*>(this + 1) - 1; }
  };

  // The memory of a table with any keys at all, and the most that one key adds.
  static constexpr size_t kLeastBytes = 3776;
  static size_t BytesFor(std::string_view key);

  KeyTable() = default;
  // The slot of keys[i] is i. The keys are distinct, and outlive the table. If the job is
  // cancelled meanwhile, the table is unfinished. `scalars` is empty or parallel to the keys.
  KeyTable(absl::Span<const std::string_view> keys, Meter& meter,
           absl::Span<const ScalarPlace> scalars = {});
  KeyTable(KeyTable&&) = default;
  KeyTable& operator=(KeyTable&&) = default;

  size_t size() const { return slots_.size(); }

  // Returns size() for a key that is not in the table.
  size_t Find(std::string_view key) const;

  bool needs_two_windows() const { return needs_two_windows_; }

 private:
  // How to hash the keys of one length. A multiplier's low zero bytes drop what lies
  // past a short key, and a length with no keys has zeros, for the empty bucket 0.
  struct Rule {
    std::array<uint64_t, 2> multipliers{};
    std::array<uint8_t, 2> offsets{};

    template <bool kTwoWindows>
    uint64_t Hash(const char* key) const {
      const uint64_t hash = wire::Load<uint64_t>(key + offsets[0]) * multipliers[0];
      return kTwoWindows ? hash + wire::Load<uint64_t>(key + offsets[1]) * multipliers[1] : hash;
    }
  };

  // The rules by key length, a field at a time, so that a load can scale the index by itself.
  struct alignas(64) Rules {
    std::array<std::array<uint64_t, kMaxProbeSize + 1>, 2> multipliers;
    std::array<std::array<uint8_t, kMaxProbeSize + 1>, 2> offsets;

    Rule operator[](size_t size) const {
      return {{multipliers[0][size], multipliers[1][size]}, {offsets[0][size], offsets[1][size]}};
    }
  };

  // An entry starts a cache line, so that comparing a short key touches only that one.
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };

  // What a table with no keys has for memory: no rules, and an empty bucket.
  static constexpr std::array<Line, sizeof(Rules) / sizeof(Line) + 1> kNoKeys{};

 public:
  // The table's fields by value, so that a loop can keep them in registers.
  class Probe {
   public:
    explicit Probe(const KeyTable& table)
        : memory_(reinterpret_cast<const char*>(table.memory_.empty() ? kNoKeys.data()
                                                                      : table.memory_.data())),
          shift_(table.shift_) {}

    // Where the only entry lies that can be this key's, or 0 if there is none. At least 8 bytes are
    // readable at `key`, and `size` is at most kMaxProbeSize.
    template <bool kTwoWindows>
    size_t Candidate(const char* key, size_t size) const {
      const auto* rules = reinterpret_cast<const Rules*>(memory_);
      const size_t bucket = (*rules)[size].Hash<kTwoWindows>(key) >> shift_;
      return reinterpret_cast<const uint32_t*>(rules + 1)[bucket];
    }
    const Entry& EntryAt(size_t at) const { return *reinterpret_cast<const Entry*>(memory_ + at); }

   private:
    const char* memory_;
    size_t shift_;
  };

 private:
  static size_t LinesFor(size_t key_size);

  template <typename T>
  T& At(size_t offset) {
    return *reinterpret_cast<T*>(reinterpret_cast<char*>(memory_.data()) + offset);
  }
  uint32_t& Bucket(size_t index) { return At<uint32_t>(sizeof(Rules) + index * sizeof(uint32_t)); }

  // One length's keys, zero-padded, each with its slot.
  using Group = std::vector<std::pair<std::string, uint32_t>>;

  void ChooseWindows(size_t size, const Group& group, Rule& rule, Meter& meter);
  void ChooseMultipliers(size_t size, const Group& group, Rule& rule);
  void Insert(size_t size, const Group& group, const Rule& rule,
              absl::Span<const ScalarPlace> scalars);

  absl::flat_hash_map<std::string_view, uint32_t> slots_;
  // The rules, the buckets and the entries, in one block that one register can address. A bucket
  // holds its entry's offset in the block, or 0.
  std::vector<Line> memory_;
  size_t shift_ = 0;
  bool needs_two_windows_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_KEY_TABLE_H_

// Finds a word's position in a vocabulary.

#ifndef EXPARSE_CORE_STEPS_WORD_TABLE_H_
#define EXPARSE_CORE_STEPS_WORD_TABLE_H_

#include <google/protobuf/repeated_ptr_field.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "core/base/allowance.h"
#include "core/decode/wire.h"

namespace exparse {

// Open addressing, at most half full. A short word lies in its slot, so that finding it takes one
// cache line and no branch on its length. Immutable once it is built.
class WordTable {
 public:
  using Words = google::protobuf::RepeatedPtrField<std::string>;
  static constexpr size_t kShortBytes = 16;
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // What stands for a word in a slot: its bytes if it is short, and else its hash.
  struct Key {
    uint64_t low;
    uint64_t high;
  };

  static size_t BytesFor(size_t words) { return SlotsFor(words) * sizeof(Slot); }

  // The words must stay in place. It stops early if the job is cancelled or a word is repeated.
  WordTable(const Words& words, Meter& meter);

  // The positions of the first word that is there twice.
  std::optional<std::pair<uint32_t, uint32_t>> repeated() const { return repeated_; }

  // It reads kShortBytes from the word's start, however short that is.
  Key KeyOf(std::string_view word) const {
    if (word.size() > kShortBytes)
      return {word.size() > longest_ ? 0 : absl::Hash<std::string_view>()(word), 0};
    const char* const mask =
        reinterpret_cast<const char*>(&kOnesThenZeros[kShortBytes - word.size()]);
    return {wire::Load<uint64_t>(word.data()) & wire::Load<uint64_t>(mask),
            wire::Load<uint64_t>(word.data() + 8) & wire::Load<uint64_t>(mask + 8)};
  }
  // The same for a word with nothing readable after it.
  Key KeyOfAny(std::string_view word) const;

  // Where the search for a word starts. The slot is on its way to the cache by then.
  size_t Start(Key key, size_t size) const {
    const uint64_t mixed = Fold(Fold(key.low ^ seeds_[0], key.high ^ seeds_[1]) + size, seeds_[2]);
    const auto slot = static_cast<size_t>(Wide{mixed} * slots_.size() >> 64);
    __builtin_prefetch(&slots_[slot]);
    __builtin_prefetch(&slots_[slot].position);
    return slot;
  }

  // The word's position, or kAbsent.
  uint32_t Find(std::string_view word, Key key, size_t start) const {
    return slots_[Search(word, key, start)].position;
  }

 private:
  using Wide = __uint128_t;
  static constexpr std::array<uint8_t, 2 * kShortBytes> kOnesThenZeros = {
      255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};

  struct Slot {
    Key key = {0, 0};
    uint32_t size = 0;
    uint32_t position = kAbsent;
  };

  static size_t SlotsFor(size_t words) { return 2 * words + 64; }
  static uint64_t Fold(uint64_t a, uint64_t b) {
    const Wide product = Wide{a} * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  // The word's slot, or the empty one where it would be.
  size_t Search(std::string_view word, Key key, size_t at) const {
    for (;; at = at + 1 == slots_.size() ? 0 : at + 1) {
      const Slot& slot = slots_[at];
      const bool alike =
          ((slot.key.low ^ key.low) | (slot.key.high ^ key.high) | (slot.size ^ word.size())) == 0;
      if (slot.position == kAbsent ||
          (alike &&
           (word.size() <= kShortBytes || (*words_)[static_cast<int>(slot.position)] == word))) {
        return at;
      }
    }
  }

  const Words* words_;
  std::vector<Slot> slots_;
  std::array<uint64_t, 3> seeds_;  // Secret, so that no one can choose words that collide.
  size_t longest_ = 0;
  std::optional<std::pair<uint32_t, uint32_t>> repeated_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_WORD_TABLE_H_

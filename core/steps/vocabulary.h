// Finds a word's position among distinct strings or integers.

#ifndef EXPARSE_CORE_STEPS_VOCABULARY_H_
#define EXPARSE_CORE_STEPS_VOCABULARY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/hash/hash.h"
#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/config/word_list.h"
#include "core/decode/wire.h"

namespace exparse {

// A hash table with open addressing, which is also the only copy of the words. A short word lies in
// its slot, so finding it takes one cache line and no branch on its length. An integer is stored as
// its 8 bytes. A vocabulary is immutable.
//
// A lookup has two stages, so that a caller can start many before it finishes one, and their cache
// misses overlap.
class Vocabulary {
 public:
  // How many bytes Start reads from a string's start, however short that is.
  static constexpr size_t kKeyBytes = 16;
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // What stands for a word in a slot: a short word's bytes and, in the last byte, its size. A long
  // word has its hash and kLong, and in a slot its offset too.
  struct Key {
    uint64_t low;
    uint64_t high;
  };
  struct Lookup {
    Key key;
    size_t slot;
  };

  // Of `words`, from position `first` on. Fails if one is repeated, or is not an integer in decimal
  // where it should be. The error does not quote the word, which may be private.
  static absl::StatusOr<std::shared_ptr<const Vocabulary>> Make(const WordList& words, size_t first,
                                                                bool are_integers, Meter& meter);

  size_t size() const { return order_.size(); }
  // True if every word is UTF-8, as the decimal text of an integer is.
  bool is_text() const { return is_text_; }
  // The bytes of all the words that ForEachWord gives.
  size_t text_bytes() const { return text_bytes_; }
  size_t MemoryBytes() const;

  // In order, with integers in decimal. It stops when `visit` returns false.
  void ForEachWord(absl::FunctionRef<bool(std::string_view)> visit) const;
  // For a word as ForEachWord would give it.
  bool Contains(std::string_view word) const;

  Lookup Start(std::string_view word) const {
    if (word.size() >= kKeyBytes)
      return Start({word.size() > longest_ ? 0 : absl::Hash<std::string_view>()(word), kLong});
    static constexpr std::array<uint8_t, 2 * kKeyBytes> kOnesThenZeros = {
        255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    const auto* const mask =
        reinterpret_cast<const char*>(&kOnesThenZeros[kKeyBytes - word.size()]);
    const auto half = [&](size_t at) {
      return wire::Load<uint64_t>(word.data() + at) & wire::Load<uint64_t>(mask + at);
    };
    return Start({half(0), half(8) | word.size() << kSizeShift});
  }
  Lookup Start(int64_t word) const {
    return Start({static_cast<uint64_t>(word), sizeof(word) << kSizeShift});
  }

  // The word's position, or kAbsent.
  uint32_t Finish(const Lookup& lookup, std::string_view word) const {
    return slots_[Search(lookup, word)].position;
  }
  uint32_t Finish(const Lookup& lookup, int64_t /*word*/) const {
    return Finish(lookup, std::string_view());
  }

 private:
  using Wide = __uint128_t;
  static constexpr int kSizeShift = 56;
  static constexpr uint64_t kLong = uint64_t{0xFF} << kSizeShift;

  struct [[gnu::packed]] Slot {
    uint64_t low = 0;
    uint64_t high = 0;
    uint32_t position = kAbsent;
  };

  static uint64_t Fold(uint64_t a, uint64_t b) {
    const Wide product = Wide{a} * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  Lookup Start(Key key) const {
    const uint64_t hash = Fold(Fold(key.low ^ seeds_[0], key.high ^ seeds_[1]), seeds_[2]);
    const auto slot = static_cast<size_t>(Wide{hash} * slot_count_ >> 64);
    const auto* const bytes = reinterpret_cast<const char*>(&slots_[slot]);
    __builtin_prefetch(bytes);
    __builtin_prefetch(bytes + sizeof(Slot) - 1);
    return {key, slot};
  }

  // The word's slot, or the empty one where it would be. It reads `word` only if that is long.
  size_t Search(const Lookup& lookup, std::string_view word) const {
    const Key key = lookup.key;
    for (size_t at = lookup.slot;; at = at + 1 == slot_count_ ? 0 : at + 1) {
      const Slot& slot = slots_[at];
      const bool is_same = key.high == kLong
                               ? slot.low == key.low && slot.high >= kLong && WordIn(slot) == word
                               : ((slot.low ^ key.low) | (slot.high ^ key.high)) == 0;
      if (is_same || slot.position == kAbsent) return at;
    }
  }

  std::string_view WordIn(const Slot& slot) const;
  // The first stage for a word in text that has no slack.
  Lookup StartAny(std::string_view word) const;
  // Adds the word, unless it is there already. Returns its position either way.
  uint32_t Insert(std::string_view word);

  std::vector<Slot> slots_;
  size_t slot_count_ = 0;            // It spares each lookup a division by the size of a slot.
  std::vector<uint32_t> order_;      // The slot of each word.
  std::vector<char> long_words_;     // Each has its size in 4 bytes before it.
  std::array<uint64_t, 3> seeds_{};  // Secret, so that no one can choose words that collide.
  size_t longest_ = 0;
  size_t text_bytes_ = 0;
  bool are_integers_ = false;
  bool is_text_ = true;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_VOCABULARY_H_

#include "core/steps/vocabulary.h"

#include <algorithm>
#include <string>

#include <bit>
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/config/invalid.h"

namespace exparse {
namespace {

// A sparse table has short searches, which predict better. A large one is denser, to save memory.
size_t SlotsFor(size_t words) {
  constexpr size_t kMostSpareSlots = size_t{1} << 15;
  return words * 8 / 5 + std::min(8 * words, kMostSpareSlots) + 64;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Vocabulary>> Vocabulary::Make(const WordList& words,
                                                                   size_t first, bool are_integers,
                                                                   Meter& meter) {
  const size_t count = words.size() - first;
  size_t long_bytes = 0;
  for (size_t index = first; !are_integers && index < words.size(); ++index)
    long_bytes += words[index].size() < kKeyBytes ? 0 : sizeof(uint32_t) + words[index].size();
  auto made = std::make_shared<Vocabulary>();
  made->are_integers_ = are_integers;
  // Abseil seeds its hash anew in each process.
  for (size_t i = 0; i < made->seeds_.size(); ++i)
    made->seeds_[i] = absl::Hash<std::pair<size_t, size_t>>()({i, ~i}) | 1;
  made->slot_count_ = SlotsFor(count);
  Allowance& allowance = meter.allowance();
  if (!allowance.Fit(made->order_, count) || !allowance.Fit(made->long_words_, long_bytes) ||
      !allowance.Fit(made->slots_, made->slot_count_) ||
      !meter.InSlices(made->slot_count_, sizeof(Slot),
                      [&](size_t, size_t end) { made->slots_.resize(end); }))
    return WhyStopped(allowance);

  for (size_t index = first; index < words.size(); ++index) {
    std::string_view word = words[index];
    if (!meter.Spend(8 * Meter::kStep + word.size())) return WhyStopped(meter.allowance());
    int64_t number = 0;
    if (are_integers && !absl::SimpleAtoi(std::string(word), &number))
      return InvalidConfig("word ", index + 1,
                           " of the vocabulary, counting from 1, is not an int64");
    made->text_bytes_ += are_integers ? absl::AlphaNum(number).size() : word.size();
    made->is_text_ = made->is_text_ && IsUtf8(word);
    if (are_integers) word = {reinterpret_cast<const char*>(&number), sizeof(number)};
    if (const size_t earlier = first + made->Insert(word); earlier != index) {
      return InvalidConfig("the vocabulary has a repeated word: words ", earlier + 1, " and ",
                           index + 1, ", counting from 1, are the same");
    }
  }
  return made;
}

std::string_view Vocabulary::WordIn(const Slot& slot) const {
  if (slot.high < kLong) return {reinterpret_cast<const char*>(&slot), slot.high >> kSizeShift};
  const char* const entry = &long_words_[slot.high - kLong];
  return {entry + sizeof(uint32_t), wire::Load<uint32_t>(entry)};
}

Vocabulary::Lookup Vocabulary::StartAny(std::string_view word) const {
  std::array<char, kKeyBytes> copy{};
  word.copy(copy.data(), copy.size());
  return Start(word.size() < kKeyBytes ? std::string_view(copy.data(), word.size()) : word);
}

uint32_t Vocabulary::Insert(std::string_view word) {
  longest_ = std::max(longest_, word.size());
  const Lookup lookup = StartAny(word);
  const size_t at = Search(lookup, word);
  Slot& slot = slots_[at];
  if (slot.position != kAbsent) return slot.position;
  slot = {lookup.key.low, lookup.key.high, static_cast<uint32_t>(order_.size())};
  order_.push_back(static_cast<uint32_t>(at));
  if (lookup.key.high != kLong) return slot.position;
  slot.high += long_words_.size();
  const auto size =
      std::bit_cast<std::array<char, sizeof(uint32_t)>>(static_cast<uint32_t>(word.size()));
  long_words_.insert(long_words_.end(), size.begin(), size.end());
  long_words_.insert(long_words_.end(), word.begin(), word.end());
  return slot.position;
}

size_t Vocabulary::MemoryBytes() const {
  constexpr size_t kOverhead = 128;  // The allocator's, and that of the shared pointer.
  return sizeof(*this) + kOverhead + slots_.capacity() * sizeof(Slot) +
         order_.capacity() * sizeof(uint32_t) + long_words_.capacity();
}

void Vocabulary::ForEachWord(absl::FunctionRef<bool(std::string_view)> visit) const {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < order_.size(); ++i) {
    if (i + kAhead < order_.size()) __builtin_prefetch(&slots_[order_[i + kAhead]]);
    const std::string_view word = WordIn(slots_[order_[i]]);
    if (!(are_integers_ ? visit(absl::StrCat(wire::Load<int64_t>(word.data()))) : visit(word)))
      return;
  }
}

bool Vocabulary::Contains(std::string_view word) const {
  if (!are_integers_) return Finish(StartAny(word), word) != kAbsent;
  int64_t number = 0;
  return absl::SimpleAtoi(std::string(word), &number) && Finish(Start(number), number) != kAbsent;
}

}  // namespace exparse

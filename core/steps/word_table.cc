#include "core/steps/word_table.h"

#include <algorithm>

namespace exparse {

WordTable::WordTable(const Words& words, Meter& meter) : words_(&words) {
  // Abseil seeds its hash anew in each process.
  for (size_t i = 0; i < seeds_.size(); ++i)
    seeds_[i] = absl::Hash<std::pair<size_t, size_t>>()({i, ~i}) | 1;
  const size_t slots = SlotsFor(static_cast<size_t>(words.size()));
  slots_.reserve(slots);
  if (!meter.InSlices(slots, sizeof(Slot), [&](size_t, size_t end) { slots_.resize(end); })) return;
  for (uint32_t position = 0; const std::string& word : words) {
    if (!meter.Spend(8 * Meter::kStep + word.size())) return;
    longest_ = std::max(longest_, word.size());
    const Key key = KeyOfAny(word);
    Slot& slot = slots_[Search(word, key, Start(key, word.size()))];
    if (slot.position != kAbsent) {
      repeated_ = {slot.position, position};
      return;
    }
    slot = {key, static_cast<uint32_t>(word.size()), position++};
  }
}

WordTable::Key WordTable::KeyOfAny(std::string_view word) const {
  if (word.size() > kShortBytes) return KeyOf(word);
  std::array<char, kShortBytes> copy{};
  word.copy(copy.data(), copy.size());
  return KeyOf({copy.data(), word.size()});
}

}  // namespace exparse

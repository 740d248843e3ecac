#include "core/ids/id_map.h"

#include <algorithm>
#include <array>

#include "core/ids/fingerprint.h"

namespace exparse {

size_t IdMap::BytesFor(const v1::FeatureSpec& spec, size_t fill_strings) {
  constexpr size_t kOverhead = 128;  // Of the allocator, and a place in the program's list.
  const auto words = static_cast<size_t>(VocabularyOf(spec).size());
  return sizeof(IdMap) + kOverhead + fill_strings * sizeof(int64_t) +
         (words > 0 ? WordTable::BytesFor(words) : 0);
}

IdMap::IdMap(const v1::FeatureSpec& spec, absl::Span<const StringRef> fill, Meter& meter)
    : buckets_(static_cast<uint64_t>(spec.has_hash_buckets() ? spec.hash_buckets()
                                                             : spec.oov_buckets())),
      fill_start_(reinterpret_cast<uintptr_t>(fill.front().data)),
      fill_bytes_(static_cast<size_t>(fill.back().data - fill.front().data)) {
  if (HasVocabulary(spec)) {
    words_.emplace(VocabularyOf(spec), meter);
    (spec.oov_first() ? first_word_ : first_bucket_) =
        spec.oov_first() ? spec.oov_buckets() : VocabularyOf(spec).size();
  }
  fill_ids_.reserve(fill.size());
  for (const StringRef& string : fill) {
    if (!meter.Spend(Meter::kStep + string.size)) return;
    fill_ids_.push_back(IdOf({string.data, string.size}));
  }
}

uint32_t IdMap::PositionOf(std::string_view word) const {
  if (!words_) return WordTable::kAbsent;
  const WordTable::Key key = words_->KeyOfAny(word);
  return words_->Find(word, key, words_->Start(key, word.size()));
}

inline int64_t IdMap::IdAt(uint32_t position, std::string_view word) const {
  if (position != WordTable::kAbsent) return first_word_ + position;
  if (buckets_ <= 1) return buckets_ == 0 ? -1 : first_bucket_;
  return first_bucket_ + static_cast<int64_t>(Fingerprint64(word) % buckets_);
}

bool IdMap::Map(absl::Span<const StringRef> strings, size_t first, int64_t* ids, uint64_t& unknown,
                Meter& meter) const {
  static_assert(WordTable::kShortBytes <= kSlack);
  // A group's slots are all asked for before any is read, so their cache misses overlap.
  constexpr size_t kGroup = 32;
  std::array<WordTable::Key, kGroup> keys;
  std::array<size_t, kGroup> starts;
  const WordTable* const words = words_ ? &*words_ : nullptr;
  const auto is_default = [&](const StringRef& string) {
    return reinterpret_cast<uintptr_t>(string.data) - fill_start_ <= fill_bytes_;
  };
  for (size_t done = 0; done < strings.size(); done += kGroup) {
    const absl::Span<const StringRef> group = strings.subspan(done, kGroup);
    for (const StringRef& later : strings.subspan(done + group.size(), kGroup))
      __builtin_prefetch(later.data);
    for (size_t i = 0; words != nullptr && i < group.size(); ++i) {
      if (is_default(group[i])) continue;
      keys[i] = words->KeyOf({group[i].data, group[i].size});
      starts[i] = words->Start(keys[i], group[i].size);
    }
    size_t bytes = 0;
    size_t lacking = 0;
    for (size_t i = 0; i < group.size(); ++i) {
      if (is_default(group[i])) {
        ids[done + i] =
            fill_ids_[fill_ids_.size() == 1 ? 0 : (first + done + i) % fill_ids_.size()];
        continue;
      }
      const std::string_view word(group[i].data, group[i].size);
      const uint32_t position =
          words != nullptr ? words->Find(word, keys[i], starts[i]) : WordTable::kAbsent;
      ids[done + i] = IdAt(position, word);
      lacking += position == WordTable::kAbsent ? 1 : 0;
      bytes += word.size();
    }
    unknown += words != nullptr ? lacking : 0;
    if (!meter.Spend(group.size() * 2 * Meter::kStep + bytes / 4)) return false;
  }
  return true;
}

}  // namespace exparse

// Turns a feature's strings into IDs, by hash or by vocabulary.

#ifndef EXPARSE_CORE_IDS_ID_MAP_H_
#define EXPARSE_CORE_IDS_ID_MAP_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/decode/cell.h"
#include "core/ids/word_table.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// The words of a canonical spec.
inline const WordTable::Words& VocabularyOf(const v1::FeatureSpec& spec) {
  return spec.vocabulary().empty() ? spec.binary_vocabulary() : spec.vocabulary();
}

inline bool HasVocabulary(const v1::FeatureSpec& spec) { return !VocabularyOf(spec).empty(); }
inline bool MapsToIds(const v1::FeatureSpec& spec) {
  return spec.has_hash_buckets() || HasVocabulary(spec);
}

// Immutable.
class IdMap {
 public:
  // Beyond the spec itself.
  static size_t BytesFor(const v1::FeatureSpec& spec, size_t fill_strings);

  // `spec` is canonical and must stay in place, as must the column's `fill`. If the job is
  // cancelled meanwhile, the result must be discarded.
  IdMap(const v1::FeatureSpec& spec, absl::Span<const StringRef> fill, Meter& meter);

  // Maps a column's staged strings, the first of which is element `first` of the column. Adds
  // those that the vocabulary lacks to `unknown`, but for defaults. False if the job is cancelled.
  [[nodiscard]] bool Map(absl::Span<const StringRef> strings, size_t first, int64_t* ids,
                         uint64_t& unknown, Meter& meter) const;

  // For any one string.
  int64_t IdOf(std::string_view word) const { return IdAt(PositionOf(word), word); }
  bool IsUnknown(std::string_view word) const {
    return words_ && PositionOf(word) == WordTable::kAbsent;
  }

  // The IDs of the column's fill, as the bytes of int64s.
  std::string_view fill() const {
    return {reinterpret_cast<const char*>(fill_ids_.data()), fill_ids_.size() * sizeof(int64_t)};
  }

 private:
  uint32_t PositionOf(std::string_view word) const;
  int64_t IdAt(uint32_t position, std::string_view word) const;

  std::optional<WordTable> words_;
  uint64_t buckets_;
  int64_t first_word_ = 0;
  int64_t first_bucket_ = 0;
  // A staged string that starts in this range is a default. Its ID is known, however long it is.
  uintptr_t fill_start_;
  size_t fill_bytes_;
  std::vector<int64_t> fill_ids_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_IDS_ID_MAP_H_

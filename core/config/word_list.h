// The words of a vocabulary as they were given, before they are checked.

#ifndef EXPARSE_CORE_CONFIG_WORD_LIST_H_
#define EXPARSE_CORE_CONFIG_WORD_LIST_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "core/base/allowance.h"

namespace exparse {

// It packs the words end to end, since a string for each would take several times their size.
class WordList {
 public:
  // The most bytes in all its words.
  static constexpr size_t kMaxBytes = UINT32_MAX;

  // Makes room for so many words and bytes in all. These two return false if the job has stopped.
  [[nodiscard]] bool Reserve(size_t words, size_t bytes, Allowance& allowance) {
    return bytes <= kMaxBytes && allowance.Fit(ends_, words) && allowance.Fit(bytes_, bytes);
  }
  // There must be room.
  [[nodiscard]] bool Add(std::string_view word, Meter& meter) {
    bytes_.insert(bytes_.end(), word.begin(), word.end());
    ends_.push_back(static_cast<uint32_t>(bytes_.size()));
    return meter.Spend(2 * Meter::kStep + word.size());
  }

  size_t size() const { return ends_.size(); }
  std::string_view operator[](size_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return {bytes_.data() + start, ends_[index] - start};
  }
  // Two lists have the same words only if these are equal.
  std::pair<std::string_view, absl::Span<const uint32_t>> content() const {
    return {{bytes_.data(), bytes_.size()}, ends_};
  }

 private:
  std::vector<char> bytes_;
  std::vector<uint32_t> ends_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_WORD_LIST_H_

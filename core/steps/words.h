// What the steps that hash words share. A word is a StringRef or an int64_t.

#ifndef EXPARSE_CORE_STEPS_WORDS_H_
#define EXPARSE_CORE_STEPS_WORDS_H_

#include <charconv>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/types/span.h"
#include "core/columns/elements.h"
#include "core/steps/fingerprint.h"
#include "core/steps/sip_hash.h"
#include "core/steps/step.h"

namespace exparse {

template <typename Word>
absl::Span<const Word> WordsIn(std::string_view elements) {
  return {reinterpret_cast<const Word*>(elements.data()), elements.size() / sizeof(Word)};
}

inline std::string_view ValueOf(const StringRef& word) { return {word.data, word.size}; }
inline int64_t ValueOf(int64_t word) { return word; }

// Where a word's bytes are, to be prefetched. By the time of the steps, the records may have left
// the cache.
inline const char* BytesOf(const StringRef& word) { return word.data; }
inline const char* BytesOf(const int64_t& word) { return reinterpret_cast<const char*>(&word); }

// The work of hashing a word or looking it up.
inline size_t WorkFor(const StringRef& word) { return 2 * Meter::kStep + word.size / 4; }
inline size_t WorkFor(int64_t /*word*/) { return 2 * Meter::kStep; }

// An integer is hashed as its decimal text. WriteDigits returns the size of that.
using Digits = std::array<char, sizeof("-9223372036854775808")>;
inline size_t WriteDigits(int64_t word, Digits& digits) {
  return static_cast<size_t>(std::to_chars(digits.begin(), digits.end(), word).ptr - digits.data());
}

// TensorFlow's fast hash, or with a salt its strong one.
class WordHash {
 public:
  explicit WordHash(const v1::FeatureSpec& spec) {
    if (!spec.salt().empty())
      salt_ = {static_cast<uint64_t>(spec.salt(0)), static_cast<uint64_t>(spec.salt(1))};
  }

  uint64_t operator()(std::string_view word) const {
    return salt_ ? SipHash(*salt_, word) : Fingerprint64(word);
  }
  uint64_t operator()(int64_t word) const {
    Digits digits;
    return (*this)({digits.data(), WriteDigits(word, digits)});
  }

 private:
  std::optional<std::array<uint64_t, 2>> salt_;
};

// The word that gets the ID 0, if a spec has one.
class Mask {
 public:
  explicit Mask(const v1::FeatureSpec& spec) : is_set_(spec.has_mask()), text_(spec.mask()) {
    if (!absl::SimpleAtoi(spec.mask(), &number_)) number_ = 0;
  }

  // How many IDs it takes.
  int64_t ids() const { return is_set_ ? 1 : 0; }
  bool Is(std::string_view word) const { return is_set_ && word == text_; }
  bool Is(int64_t word) const { return is_set_ && word == number_; }

 private:
  bool is_set_;
  std::string_view text_;
  int64_t number_ = 0;
};

// Makes a `Kind<StringRef>` or a `Kind<int64_t>`, as the dtype asks.
template <template <typename> class Kind>
std::unique_ptr<const Step> MakeForWords(const StepSpec& given) {
  if (given.dtype == v1::DATA_TYPE_STRING) return std::make_unique<Kind<StringRef>>(given);
  return std::make_unique<Kind<int64_t>>(given);
}

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_WORDS_H_

#include "core/config/id_options.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/config/invalid.h"
#include "core/error.h"

namespace exparse {
namespace {

bool GivesWords(const v1::FeatureSpec& spec) {
  return !spec.vocabulary().empty() || !spec.binary_vocabulary().empty() ||
         !spec.vocabulary_file().empty();
}

absl::Status NormalizeBoundaries(DType dtype, v1::FeatureSpec& spec) {
  if (dtype == v1::DATA_TYPE_STRING) return InvalidConfig("boundaries need a numeric dtype");
  auto& boundaries = *spec.mutable_boundaries();
  for (int i = 0; i < boundaries.size(); ++i) {
    if (std::isnan(boundaries[i]))
      return InvalidConfig("boundary ", i + 1, ", counting from 1, is NaN");
    const auto rounded = static_cast<float>(boundaries[i]);
    boundaries[i] = std::abs(rounded) < std::numeric_limits<float>::min() ? 0 : rounded;
    if (i > 0 && boundaries[i] < boundaries[i - 1]) {
      return InvalidConfig("the boundaries must be sorted, but boundary ", i + 1,
                           ", counting from 1, is below the one before it");
    }
  }
  return absl::OkStatus();
}

absl::Status NormalizeMask(DType dtype, v1::FeatureSpec& spec) {
  if (!spec.has_mask()) return absl::OkStatus();
  if (!spec.has_hash_buckets() && !spec.oov_first())
    return InvalidConfig("mask needs hash_buckets, or a vocabulary with oov_first, as in Keras");
  if (!IsUtf8(spec.mask())) return InvalidConfig("the mask is not UTF-8");
  if (dtype == v1::DATA_TYPE_STRING) return absl::OkStatus();
  int64_t number = 0;
  if (!absl::SimpleAtoi(spec.mask(), &number)) return InvalidConfig("the mask is not an int64");
  spec.set_mask(absl::StrCat(number));
  return absl::OkStatus();
}

absl::Status NormalizeSalt(DType dtype, v1::FeatureSpec& spec) {
  if (spec.salt().empty()) return absl::OkStatus();
  if (spec.salt_size() > 2) return InvalidConfig("salt is one or two numbers");
  const bool takes_remainder = spec.oov_first() && dtype == v1::DATA_TYPE_INT64;
  if (!spec.has_hash_buckets() && (spec.oov_buckets() == 0 || takes_remainder))
    return InvalidConfig("salt needs a hash: hash_buckets, or oov_buckets that are chosen by one");
  if (spec.salt_size() == 1) spec.add_salt(spec.salt(0));
  return absl::OkStatus();
}

// Keras's get_vocabulary() starts with the mask, if any, and a token for each bucket of unknown
// words. Keras takes those off again when it is given such a list. Returns how many they are.
absl::StatusOr<size_t> CountSpecialTokens(bool are_integers, const v1::FeatureSpec& spec,
                                          const WordList& words) {
  const std::string_view token = are_integers ? "-1" : "[UNK]";
  const auto is_at = [&](size_t position, std::string_view word) {
    int64_t number = 0;
    if (!are_integers) return words[position] == word;
    return absl::SimpleAtoi(std::string(words[position]), &number) && absl::StrCat(number) == word;
  };
  const auto tokens_from = [&](size_t first) {
    size_t end = first;
    while (end < words.size() && is_at(end, token)) ++end;
    return end - first;
  };
  const auto buckets = static_cast<size_t>(spec.oov_buckets());
  const size_t masks = spec.has_mask() && is_at(0, spec.mask()) ? 1 : 0;
  const size_t tokens = tokens_from(masks);
  const size_t special = tokens == buckets && (masks > 0 || !spec.has_mask()) ? masks + tokens : 0;
  // What is left must not look like such a list, or reading it again would drop more. Among
  // integers, -1 is an ordinary word too.
  const bool starts_with_token =
      tokens_from(special) >= (are_integers ? std::max<size_t>(buckets, 1) : 1) && buckets > 0;
  const bool lacks_mask = !spec.has_mask() && buckets > 0 && tokens_from(special + 1) > 0 &&
                          (!are_integers || is_at(special, "0"));
  if (lacks_mask) {
    return InvalidConfig("the vocabulary starts with a mask token and ", std::string(token),
                         ", as Keras's get_vocabulary() does; give that first word as mask too");
  }
  if (special == words.size() || (starts_with_token && !(are_integers && spec.has_mask()))) {
    return InvalidConfig("with oov_first, a vocabulary may start with its mask and one ",
                         std::string(token),
                         " for each of its oov_buckets, and then needs words; this one has them "
                         "otherwise, so its IDs would not be Keras's");
  }
  return special;
}

// For a vocabulary with no ID for unknown words.
bool KnowsFill(const Vocabulary& vocabulary, const v1::FeatureSpec& spec) {
  const auto is_known = [&](const std::string& word) {
    return (spec.has_mask() && word == spec.mask()) || vocabulary.Contains(word);
  };
  const v1::Values& fill = FillOf(spec);
  if (spec.has_padded() && !spec.padded().has_pad())
    return is_known(spec.dtype() == "string" ? "" : "0");
  return std::ranges::all_of(fill.strings(), is_known) &&
         std::ranges::all_of(fill.bytes(), is_known) &&
         std::ranges::all_of(fill.ints(),
                             [&](int64_t word) { return is_known(absl::StrCat(word)); });
}

}  // namespace

absl::Status IdNormalizer::Normalize(DType dtype, v1::FeatureSpec& spec) {
  const bool has_words = GivesWords(spec);
  if (!spec.oov_first() && spec.oov_buckets() == 0) spec.clear_oov_buckets();
  if (!has_words && (spec.has_oov_buckets() || spec.oov_first())) {
    return InvalidConfig(spec.oov_first() ? "oov_first" : "oov_buckets",
                         " needs a vocabulary with at least one word");
  }
  if (spec.has_hash_buckets() && has_words)
    return InvalidConfig(
        "use hash_buckets or a vocabulary, not both; oov_buckets hashes unknown words");
  const bool takes_words = has_words || spec.has_hash_buckets();
  if (takes_words && !spec.boundaries().empty())
    return InvalidConfig("use boundaries alone, with no hash_buckets or vocabulary");
  if (takes_words && IsNarrowedInt64(spec)) dtype = v1::DATA_TYPE_INT64;
  if (takes_words && dtype != v1::DATA_TYPE_STRING && dtype != v1::DATA_TYPE_INT64) {
    return InvalidConfig(
        "hash_buckets and vocabulary need dtype string or int64, which is what the "
        "record holds; for other numbers use boundaries");
  }
  if (spec.has_hash_buckets() && spec.hash_buckets() <= 0)
    return InvalidConfig("hash_buckets must be positive");
  if (spec.oov_first() && !spec.has_oov_buckets()) {
    return InvalidConfig(
        "oov_first needs oov_buckets; Keras's lookups have 1 unless their "
        "num_oov_indices says otherwise");
  }
  EXPARSE_RETURN_IF_ERROR(NormalizeMask(dtype, spec));
  EXPARSE_RETURN_IF_ERROR(NormalizeSalt(dtype, spec));
  if (!spec.boundaries().empty()) return NormalizeBoundaries(dtype, spec);
  return has_words ? NormalizeVocabulary(dtype == v1::DATA_TYPE_INT64, spec) : absl::OkStatus();
}

absl::Status IdNormalizer::NormalizeVocabulary(bool are_integers, v1::FeatureSpec& spec) {
  const absl::StatusOr<const WordList*> taken = TakeWords(spec);
  if (!taken.ok()) return taken.status();
  const WordList& words = **taken;
  if (spec.oov_buckets() < 0 || spec.oov_buckets() > INT64_MAX - std::ssize(words))
    return InvalidConfig("oov_buckets is negative, or too large for an int64 ID");
  const absl::StatusOr<size_t> first =
      spec.oov_first() ? CountSpecialTokens(are_integers, spec, words) : 0;
  if (!first.ok()) return first.status();

  if (!meter_.Spend(words.content().first.size() + words.size()))
    return WhyStopped(meter_.allowance());
  std::shared_ptr<const Vocabulary>& shared =
      vocabularies_[{words.content(), *first, are_integers}];
  if (shared == nullptr) {
    auto made = Vocabulary::Make(words, *first, are_integers, meter_);
    if (!made.ok()) return made.status();
    shared = *std::move(made);
  }
  if (spec.has_mask() && shared->Contains(spec.mask()))
    return InvalidConfig("the mask is also a word of the vocabulary; take it out of the words");
  if (spec.oov_first() && spec.oov_buckets() == 0 && !KnowsFill(*shared, spec)) {
    return InvalidConfig(
        "with oov_first and no oov_buckets an unknown word has no ID, so the "
        "default or the padding must be a word or the mask");
  }
  config_.SetVocabulary(spec, shared);
  return absl::OkStatus();
}

absl::StatusOr<const WordList*> IdNormalizer::TakeWords(v1::FeatureSpec& spec) {
  const std::string file = std::exchange(*spec.mutable_vocabulary_file(), "");
  if (!file.empty() && !read_words_) {
    return InvalidConfig(
        "only a config file may name a vocabulary_file; give the words themselves as vocabulary");
  }
  if (std::ranges::count(
          std::array{spec.vocabulary().empty(), spec.binary_vocabulary().empty(), file.empty()},
          false) > 1)
    return InvalidConfig("use just one of vocabulary, binary_vocabulary and vocabulary_file");
  if (!file.empty()) {
    if (const auto known = files_.find(file); known != files_.end()) return known->second;
    absl::StatusOr<WordList> read = read_words_(file);
    if (!read.ok()) return read.status();
    return files_[file] = &lists_.emplace_back(*std::move(read));
  }
  // Clearing the field would keep its strings.
  google::protobuf::RepeatedPtrField<std::string> given;
  given.Swap(spec.vocabulary().empty() ? spec.mutable_binary_vocabulary()
                                       : spec.mutable_vocabulary());
  size_t bytes = 0;
  for (const std::string& word : given) bytes += word.size();
  WordList& words = lists_.emplace_back();
  if (!words.Reserve(static_cast<size_t>(given.size()), bytes, meter_.allowance()) ||
      !std::ranges::all_of(given, [&](const std::string& word) { return words.Add(word, meter_); }))
    return WhyStopped(meter_.allowance());
  return &words;
}

}  // namespace exparse

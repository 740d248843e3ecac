#include "tests/support/random_ids.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/config/canonical.h"

namespace exparse::testing {
namespace {

void SetBoundaries(Choices& c, v1::FeatureSpec& spec) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const double boundary :
       {-kInfinity, -1.0, 0.0, 0.0, 0.1, 1.5, 100.0, 16777217.0, 9.3e18, kInfinity}) {
    if (c.OneIn(2)) spec.add_boundaries(boundary);
  }
}

// Strings are runs of one byte, as the records' are.
void SetVocabulary(Choices& c, v1::FeatureSpec& spec) {
  const auto step = c.Pick<int>({2, 50});
  for (int byte = 2; byte < 256; byte += step) {
    const std::string text(c.Pick<size_t>({1, 5, 15, 16, 33}), static_cast<char>(byte));
    spec.add_binary_vocabulary(spec.dtype() == "string" ? text : absl::StrCat(byte));
  }
  if (c.OneIn(2))
    spec.add_binary_vocabulary(spec.dtype() == "string" ? "" : absl::StrCat(INT64_MIN));
  spec.set_oov_first(c.OneIn(2));
  // With no bucket for unknown words, the fill would have to be a word.
  const bool has_fill = spec.has_padded() || spec.fixed().has_default_();
  spec.set_oov_buckets(c.Between(spec.oov_first() && has_fill ? 1 : 0, 1) * c.Pick({1, 7}));
}

}  // namespace

void SetRandomIds(Choices& choices, v1::FeatureSpec& spec) {
  if (spec.has_hash_buckets() || !spec.binary_vocabulary().empty() || !spec.boundaries().empty())
    return;
  const bool is_string = spec.dtype() == "string";
  if (!choices.OneIn(is_string ? 2 : 3)) return;
  if (!is_string && ((spec.dtype() != "int64" && !IsNarrowedInt64(spec)) || choices.OneIn(3)))
    return SetBoundaries(choices, spec);
  if (choices.OneIn(2)) {
    spec.set_hash_buckets(choices.Pick<int64_t>({1, 2, 10, INT64_MAX}));
  } else {
    SetVocabulary(choices, spec);
  }
  if ((spec.has_hash_buckets() || spec.oov_first()) && choices.OneIn(2))
    spec.set_mask(is_string ? "\1" : choices.Pick({"0", "1"}));
  const bool hashes =
      spec.has_hash_buckets() || (spec.oov_buckets() > 0 && (is_string || !spec.oov_first()));
  for (int count = hashes ? choices.Pick({0, 0, 1, 2}) : 0; count > 0; --count)
    spec.add_salt(choices.Pick<int64_t>({0, 133, INT64_MIN}));
}

void MixInKnownValues(Choices& choices, const v1::FeatureSpec& spec, bool may_fail,
                      v1::Feature& list) {
  if (!spec.decode().empty()) return;
  const auto& words = spec.binary_vocabulary();
  const auto any_of = [&](const auto& values) {
    return values[choices.Between(0, values.size() - 1)];
  };
  const bool must_know = spec.oov_first() && spec.oov_buckets() == 0 && !may_fail;
  const auto known = [&]() -> std::optional<std::string> {
    if (spec.has_mask() && choices.OneIn(8)) return spec.mask();
    if (!words.empty() && (must_know || choices.OneIn(2))) return any_of(words);
    return std::nullopt;
  };
  if (list.has_bytes_list() && spec.dtype() == "string") {
    for (std::string& value : *list.mutable_bytes_list()->mutable_value())
      value = known().value_or(value);
  } else if (list.has_int64_list() && spec.dtype() == "int64") {
    for (int64_t& value : *list.mutable_int64_list()->mutable_value()) {
      if (const std::optional<std::string> word = known()) value = std::stoll(*word);
    }
  } else if (list.has_float_list() && !spec.boundaries().empty()) {
    for (float& value : *list.mutable_float_list()->mutable_value())
      value = choices.OneIn(2) ? static_cast<float>(any_of(spec.boundaries())) : value;
  }
}

}  // namespace exparse::testing

// Checks the options that turn a feature's values into IDs, and gives them their canonical form.

#ifndef EXPARSE_CORE_CONFIG_ID_OPTIONS_H_
#define EXPARSE_CORE_CONFIG_ID_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/config/canonical.h"

namespace exparse {

// It serves all the specs of one config, so that those with the same words share a vocabulary.
class IdNormalizer {
 public:
  // The arguments outlive it.
  IdNormalizer(PackedConfig& config, const WordFileReader& read_words, Meter& meter)
      : config_(config), read_words_(read_words), meter_(meter) {}

  // `spec` is one of the config's, and the rest of it is canonical. Its words move to the config.
  absl::Status Normalize(DType dtype, v1::FeatureSpec& spec);

 private:
  // A list's content, how many of its first words are dropped, and whether the rest are integers.
  using Identity =
      std::tuple<std::pair<std::string_view, absl::Span<const uint32_t>>, size_t, bool>;

  absl::Status NormalizeVocabulary(bool are_integers, v1::FeatureSpec& spec);
  absl::StatusOr<const WordList*> TakeWords(v1::FeatureSpec& spec);

  PackedConfig& config_;
  const WordFileReader& read_words_;
  Meter& meter_;
  std::deque<WordList> lists_;
  absl::flat_hash_map<std::string, const WordList*> files_;
  absl::flat_hash_map<Identity, std::shared_ptr<const Vocabulary>> vocabularies_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_ID_OPTIONS_H_

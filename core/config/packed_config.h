// A canonical config whose vocabularies are kept beside its message.

#ifndef EXPARSE_CORE_CONFIG_PACKED_CONFIG_H_
#define EXPARSE_CORE_CONFIG_PACKED_CONFIG_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/steps/vocabulary.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// In a message a word takes about 80 bytes, and each feature has its own copy. So here the specs
// have no words, and features with the same words share one Vocabulary.
class PackedConfig {
 public:
  explicit PackedConfig(v1::Config config)
      : message_(std::make_unique<v1::Config>(std::move(config))) {}

  // Its specs stay in place when this object moves.
  v1::Config& message() { return *message_; }
  const v1::Config& message() const { return *message_; }

  // For a spec of message(). Null if it has no vocabulary.
  const Vocabulary* VocabularyOf(const v1::FeatureSpec& spec) const;
  void SetVocabulary(const v1::FeatureSpec& spec, std::shared_ptr<const Vocabulary> vocabulary) {
    vocabularies_[&spec] = std::move(vocabulary);
  }

  // The message with its words.
  v1::Config Unpack() const;
  // The memory that the vocabularies hold, and the most that the words take once they are unpacked.
  size_t VocabularyBytes() const;
  size_t UnpackedWordBytes() const;

 private:
  void AddWords(const v1::FeatureSpec& spec, v1::FeatureSpec& copy) const;

  std::unique_ptr<v1::Config> message_;
  absl::flat_hash_map<const v1::FeatureSpec*, std::shared_ptr<const Vocabulary>> vocabularies_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_PACKED_CONFIG_H_

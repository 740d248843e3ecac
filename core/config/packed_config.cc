#include "core/config/packed_config.h"

#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "core/config/canonical.h"

namespace exparse {

const Vocabulary* PackedConfig::VocabularyOf(const v1::FeatureSpec& spec) const {
  const auto found = vocabularies_.find(&spec);
  return found == vocabularies_.end() ? nullptr : found->second.get();
}

v1::Config PackedConfig::Unpack() const {
  v1::Config copy = *message_;
  for (const v1::Section section : kSections) {
    const FeatureSpecs& specs = SpecsOf(message(), section);
    for (int i = 0; i < specs.size(); ++i) AddWords(specs[i], SpecsOf(copy, section)[i]);
  }
  return copy;
}

void PackedConfig::AddWords(const v1::FeatureSpec& spec, v1::FeatureSpec& copy) const {
  for (int i = 0; i < spec.cross().inputs_size(); ++i)
    AddWords(spec.cross().inputs(i), *copy.mutable_cross()->mutable_inputs(i));
  const Vocabulary* vocabulary = VocabularyOf(spec);
  if (vocabulary == nullptr) return;
  auto& words =
      *(vocabulary->is_text() ? copy.mutable_vocabulary() : copy.mutable_binary_vocabulary());
  words.Reserve(static_cast<int>(vocabulary->size()));
  vocabulary->ForEachWord([&](std::string_view word) {
    words.Add(std::string(word));
    return true;
  });
}

size_t PackedConfig::VocabularyBytes() const {
  constexpr size_t kBytesPerEntry = 128;
  absl::flat_hash_set<const Vocabulary*> counted;
  size_t bytes = 0;
  for (const auto& [spec, vocabulary] : vocabularies_)
    bytes +=
        kBytesPerEntry + (counted.insert(vocabulary.get()).second ? vocabulary->MemoryBytes() : 0);
  return bytes;
}

size_t PackedConfig::UnpackedWordBytes() const {
  // A word takes its string, its place in the list, and the allocator's overhead.
  constexpr size_t kBytesPerWord = 80;
  size_t bytes = 0;
  for (const auto& [spec, vocabulary] : vocabularies_)
    bytes += kBytesPerWord * vocabulary->size() + vocabulary->text_bytes();
  return bytes;
}

}  // namespace exparse

// Checks configs, and gives each meaning one form and one ID.

#ifndef EXPARSE_CORE_CONFIG_CANONICAL_H_
#define EXPARSE_CORE_CONFIG_CANONICAL_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/plan.h"

namespace exparse {

inline constexpr std::array<v1::Section, 3> kSections = {
    v1::SECTION_FEATURES, v1::SECTION_FEATURE_LISTS, v1::SECTION_ITEM_FEATURES};

// The most dimensions in a shape, and the most partitions or index keys.
inline constexpr int kMaxRank = 16;

using FeatureSpecs = google::protobuf::RepeatedPtrField<v1::FeatureSpec>;

// The field of Config that holds a section.
const google::protobuf::FieldDescriptor* SectionField(v1::Section section);
const FeatureSpecs& SpecsOf(const v1::Config& config, v1::Section section);
FeatureSpecs& SpecsOf(v1::Config& config, v1::Section section);

// The key that holds a feature's values.
inline std::string_view ValueKey(const v1::FeatureSpec& spec) {
  return spec.has_key() ? spec.key() : spec.name();
}

// The keys of the int64 features that index or partition a feature's values.
std::vector<std::string_view> StructureKeys(const v1::FeatureSpec& spec);

// Which feature a config error is about.
struct SpecLocation {
  v1::Section section = v1::SECTION_UNSPECIFIED;
  int index = -1;
};

// Checks `config` and returns its canonical form: words in lower case, kind and
// layouts explicit, defaults rounded to their dtype, features sorted by name.
// On failure the reason is REASON_INVALID_CONFIG, and `where`, if given, is set.
absl::StatusOr<v1::Config> Canonicalize(v1::Config config, Meter& meter,
                                        SpecLocation* where = nullptr);
// The same, with no way to cancel it.
absl::StatusOr<v1::Config> Canonicalize(v1::Config config);

// Ignoring a newer client's option would give it tensors that it did not ask for.
absl::Status UnknownFieldsError();

// The ID of a canonical config. Users store IDs, so no release may change one.
// Any message will do, whatever the types of its fields. If the job is cancelled
// meanwhile, the result means nothing.
std::string ConfigId(const google::protobuf::Message& canonical, Meter* meter = nullptr);

// The words of a canonical spec.
inline const google::protobuf::RepeatedPtrField<std::string>& VocabularyOf(
    const v1::FeatureSpec& spec) {
  return spec.vocabulary().empty() ? spec.binary_vocabulary() : spec.vocabulary();
}

inline bool HasVocabulary(const v1::FeatureSpec& spec) { return !VocabularyOf(spec).empty(); }
inline bool MapsToIds(const v1::FeatureSpec& spec) {
  return spec.has_hash_buckets() || HasVocabulary(spec);
}

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_CANONICAL_H_

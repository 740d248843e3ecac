// Checks configs, and gives each meaning one form and one ID.

#ifndef EXPARSE_CORE_CONFIG_CANONICAL_H_
#define EXPARSE_CORE_CONFIG_CANONICAL_H_

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/config/packed_config.h"
#include "core/config/word_list.h"
#include "core/plan.h"

namespace exparse {

inline constexpr std::array<v1::Section, 3> kSections = {
    v1::SECTION_FEATURES, v1::SECTION_FEATURE_LISTS, v1::SECTION_ITEM_FEATURES};

// The most dimensions in a shape, and the most partitions, index keys or inputs of a cross.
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

// The keys of the int64 features that index, partition or shape a feature's values.
std::vector<std::string_view> StructureKeys(const v1::FeatureSpec& spec);

// Which feature a config error is about.
struct SpecLocation {
  v1::Section section = v1::SECTION_UNSPECIFIED;
  int index = -1;
};

// Gives the words of the file that a spec's vocabulary_file names.
using WordFileReader = std::function<absl::StatusOr<WordList>(const std::string& name)>;

// Checks `config` and returns its canonical form: words in lower case, kind and
// layouts explicit, defaults rounded to their dtype, features sorted by name.
// On failure the reason is REASON_INVALID_CONFIG, and `where`, if given, is set.
// Without `read_words`, a spec may name no file.
absl::StatusOr<PackedConfig> Canonicalize(v1::Config config, Meter& meter,
                                          SpecLocation* where = nullptr,
                                          const WordFileReader& read_words = {});
// The same, unpacked, with no way to cancel it.
absl::StatusOr<v1::Config> Canonicalize(v1::Config config);

// Ignoring a newer client's option would give it tensors that it did not ask for.
absl::Status UnknownFieldsError();

// The ID of a canonical config. Users store IDs, so no release may change one. If the job is
// cancelled meanwhile, the result means nothing.
std::string ConfigId(const PackedConfig& canonical, Meter& meter);
// The same for one that is not packed. Any message will do, whatever the types of its fields.
std::string ConfigId(const google::protobuf::Message& canonical);

// True if every record, item or step that has the feature has the same number of values.
inline bool IsExact(const v1::FeatureSpec& spec, v1::Section section) {
  return spec.has_fixed() ||
         (spec.has_padded() && section == v1::SECTION_FEATURE_LISTS && !spec.padded().pad_steps());
}

// True if its numbers are the bytes of its strings.
inline bool IsRaw(const v1::FeatureSpec& spec) {
  return spec.decode() == "raw" || spec.decode() == "zlib";
}

// The dtype of the list that a record stores the values in: "int64", "float32" or "string".
inline std::string_view StoredDType(const v1::FeatureSpec& spec) {
  if (IsRaw(spec) || spec.decode() == "tensor") return "string";
  return spec.decode().empty() ? spec.dtype() : spec.decode();
}

// True if the size of each of its strings tells the shape of a tensor.
inline bool NeedsStringSizes(const v1::FeatureSpec& spec) {
  return spec.ragged().tensor_list() && spec.ragged().shape_key().empty();
}

// How many times it decodes a key: for its values, each structure key, and its strings' sizes.
inline size_t InputCount(const v1::FeatureSpec& spec) {
  return 1 + StructureKeys(spec).size() + (NeedsStringSizes(spec) ? 1 : 0);
}

// Such a feature's values are checked to fit int32, and then make the IDs that they would as
// int64s.
inline bool IsNarrowedInt64(const v1::FeatureSpec& spec) {
  return spec.decode() == "int64" && spec.dtype() == "int32";
}

// The shape of a fixed feature, or of a padded one's steps.
inline const google::protobuf::RepeatedField<int64_t>& ShapeOf(const v1::FeatureSpec& spec) {
  return spec.has_fixed() ? spec.fixed().shape() : spec.padded().shape();
}

// The default of a fixed feature, or the padding of a padded one.
inline const v1::Values& FillOf(const v1::FeatureSpec& spec) {
  return spec.has_fixed() ? spec.fixed().default_() : spec.padded().pad();
}

// Calls visit(spec) for each feature of a section, and before a cross for each of its inputs.
template <typename Visitor>
void ForEachSpec(const v1::Config& config, v1::Section section, Visitor visit) {
  for (const v1::FeatureSpec& spec : SpecsOf(config, section)) {
    for (const v1::FeatureSpec& input : spec.cross().inputs()) visit(input);
    visit(spec);
  }
}

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_CANONICAL_H_

#include "core/config/cross_options.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/config/invalid.h"
#include "core/error.h"

namespace exparse {
namespace {

bool HasOneValue(const v1::FeatureSpec& spec, v1::Section section) {
  return IsExact(spec, section) &&
         std::ranges::all_of(ShapeOf(spec), [](int64_t dim) { return dim == 1; });
}

// The input is canonical by itself.
absl::Status CheckInput(const v1::FeatureSpec& input, v1::Section section) {
  if (input.dtype() != "string" && input.dtype() != "int64" && !IsNarrowedInt64(input) &&
      input.boundaries().empty())
    return InvalidConfig("a cross takes strings and int64s; give other numbers boundaries");
  if (!input.ragged().partitions().empty() || !input.ragged().tensor_shape().empty() ||
      input.has_sparse())
    return InvalidConfig("a cross takes plain lists, with no partitions or index keys");
  if (IsExact(input, section) && input.has_length())
    return InvalidConfig("give the length to the cross, and not to its input");
  if (input.has_padded() && !IsExact(input, section) &&
      (!input.has_length() || section == v1::SECTION_FEATURE_LISTS)) {
    return InvalidConfig("its padding would depend on the rest of the batch; use var_len or ragged",
                         section == v1::SECTION_FEATURE_LISTS ? "" : ", or give it a length");
  }
  return absl::OkStatus();
}

absl::Status NormalizeInput(const v1::FeatureSpec& cross, int position, v1::Section section,
                            v1::FeatureSpec& input,
                            absl::FunctionRef<absl::Status(v1::FeatureSpec&)> normalize) {
  if (input.has_cross()) return InvalidConfig("it is a cross too; list its inputs in its place");
  if (!input.has_key() && !input.has_name()) return InvalidConfig("it needs a key");
  // A name alone is the key, as it is in any other feature.
  if (!input.has_key()) {
    input.set_key(std::string(input.name()));
    input.clear_name();
  }
  if (!input.has_name()) input.set_name(absl::StrCat(cross.name(), "/input_", position));
  input.clear_drift();
  if (cross.has_drift()) *input.mutable_drift() = cross.drift();
  EXPARSE_RETURN_IF_ERROR(normalize(input));
  return CheckInput(input, section);
}

// It follows Keras's HashedCrossing for single values, and tf.ragged.cross_hashed for lists.
void SetUsualLayout(bool is_scalar, v1::Section section, v1::FeatureSpec& spec) {
  const FeatureSpecs& inputs = spec.cross().inputs();
  if (!is_scalar) {
    const auto has_splits_of = [&](const char* dtype) {
      return std::ranges::any_of(inputs, [&](const v1::FeatureSpec& input) {
        return input.ragged().row_splits_dtype() == dtype;
      });
    };
    spec.mutable_ragged()->set_row_splits_dtype(
        has_splits_of("int32") && !has_splits_of("int64") ? "int32" : "int64");
    return;
  }
  const auto& shape = ShapeOf(*std::ranges::max_element(
      inputs, {}, [](const v1::FeatureSpec& input) { return ShapeOf(input).size(); }));
  *(section == v1::SECTION_FEATURE_LISTS ? spec.mutable_padded()->mutable_shape()
                                         : spec.mutable_fixed()->mutable_shape()) = shape;
}

// True if the spec sets nothing that is about reading a key or mapping its values.
bool HasOnlyCrossOptions(const v1::FeatureSpec& spec) {
  using Spec = v1::FeatureSpec;
  constexpr std::array<int, 11> kAllowed = {
      Spec::kNameFieldNumber,   Spec::kDtypeFieldNumber,  Spec::kFixedFieldNumber,
      Spec::kPaddedFieldNumber, Spec::kVarLenFieldNumber, Spec::kRaggedFieldNumber,
      Spec::kCrossFieldNumber,  Spec::kLengthFieldNumber, Spec::kHashBucketsFieldNumber,
      Spec::kKeepFieldNumber,   Spec::kDriftFieldNumber};
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  Spec::GetReflection()->ListFields(spec, &fields);
  return std::ranges::all_of(
      fields, [&](const auto* field) { return std::ranges::count(kAllowed, field->number()) > 0; });
}

}  // namespace

absl::Status NormalizeCross(v1::Section section, v1::FeatureSpec& spec,
                            absl::FunctionRef<absl::Status(v1::FeatureSpec&)> normalize,
                            Allowance& allowance) {
  FeatureSpecs& inputs = *spec.mutable_cross()->mutable_inputs();
  if (inputs.size() < 2 || inputs.size() > kMaxRank)
    return InvalidConfig("a cross needs 2 to ", kMaxRank, " inputs");
  if (!spec.has_hash_buckets()) return InvalidConfig("a cross needs hash_buckets");
  if (!HasOnlyCrossOptions(spec)) {
    return InvalidConfig(
        "a cross takes only hash_buckets, a layout, length, keep and drift; give "
        "keys and other options to its inputs");
  }
  if (!allowance.Take(spec.name().size() * static_cast<size_t>(inputs.size())))
    return WhyStopped(allowance);
  for (int i = 0; i < inputs.size(); ++i) {
    absl::Status status = NormalizeInput(spec, i, section, inputs[i], normalize);
    if (absl::IsInvalidArgument(status)) {
      return InvalidConfig("input ", i,
                           inputs[i].has_key() ? " (" + Quote(inputs[i].key()) + ")" : "", ": ",
                           status.message());
    }
    if (!status.ok()) return status;
  }

  const bool is_scalar = std::ranges::all_of(
      inputs, [&](const v1::FeatureSpec& input) { return HasOneValue(input, section); });
  if (spec.layout_case() == v1::FeatureSpec::LAYOUT_NOT_SET)
    SetUsualLayout(is_scalar, section, spec);
  if (spec.has_padded()) spec.mutable_padded()->set_allow_missing(true);  // The inputs decide that.
  const bool is_dense = is_scalar && HasOneValue(spec, section) && !spec.fixed().has_default_() &&
                        !spec.padded().has_pad();
  if (!is_dense && !spec.has_var_len() &&
      !(spec.has_ragged() && spec.ragged().partitions().empty() &&
        spec.ragged().tensor_shape().empty())) {
    return InvalidConfig(
        "a cross is var_len, ragged with no partitions, or, if each input has one "
        "value, dense with one value and no default");
  }
  if (spec.has_length() && (!is_dense || section == v1::SECTION_FEATURES))
    return InvalidConfig("only a dense cross of feature lists or items takes a length");
  if (spec.dtype().empty()) spec.set_dtype("int64");
  EXPARSE_RETURN_IF_ERROR(normalize(spec));
  return spec.dtype() == "int64" ? absl::OkStatus()
                                 : InvalidConfig("the dtype of a cross is int64");
}

}  // namespace exparse

#include "core/config/canonical.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/config/cross_options.h"
#include "core/config/id_options.h"
#include "core/config/invalid.h"
#include "core/dtype.h"
#include "core/error.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

// No response can hold a row with more elements.
constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

bool HasUnknownFields(const pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  if (!reflection.GetUnknownFields(message).empty()) return true;
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      if (HasUnknownFields(reflection.GetMessage(message, field))) return true;
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (HasUnknownFields(reflection.GetRepeatedMessage(message, field, i))) return true;
    }
  }
  return false;
}

absl::StatusOr<int64_t> CountElements(const pb::RepeatedField<int64_t>& shape) {
  if (shape.size() > kMaxRank)
    return InvalidConfig("the shape has more than ", kMaxRank, " dimensions");
  int64_t nonzero = 1;
  for (const int64_t dim : shape) {
    if (dim < 0) {
      return InvalidConfig(
          "the shape has an unknown or negative dimension; for a varying length use "
          "padded, var_len or ragged");
    }
    if (dim > kMaxElements / nonzero) {
      return InvalidConfig("the shape overflows: it has more than ", kMaxElements, " elements");
    }
    nonzero *= std::max<int64_t>(dim, 1);
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : nonzero;
}

absl::Status NormalizeStrings(const char* what, v1::Values& values) {
  if (values.ints_size() + values.floats_size() > 0) {
    return InvalidConfig("the ", what, " has numbers, but the dtype is string");
  }
  if (values.bytes().empty()) values.mutable_bytes()->Swap(values.mutable_strings());
  if (std::all_of(values.bytes().begin(), values.bytes().end(), IsUtf8)) {
    values.mutable_strings()->Swap(values.mutable_bytes());
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status NormalizeNumbers(const char* what, DType dtype, v1::Values& values) {
  if (values.strings_size() + values.bytes_size() > 0) {
    return InvalidConfig("the ", what, " has strings, but the dtype is ", DTypeName(dtype));
  }
  if constexpr (std::is_integral_v<T>) {
    if (values.floats_size() > 0) {
      return InvalidConfig("the ", what, " has floats, but the dtype is ", DTypeName(dtype));
    }
    for (const int64_t value : values.ints()) {
      if (!std::in_range<T>(value) || (dtype == v1::DATA_TYPE_BOOL && value > 1))
        return InvalidConfig("the ", what, " does not fit ", DTypeName(dtype));
    }
  } else {
    for (const int64_t value : values.ints()) values.add_floats(static_cast<double>(value));
    values.clear_ints();
    for (double& value : *values.mutable_floats()) {
      value = static_cast<double>(static_cast<T>(value));
    }
  }
  return absl::OkStatus();
}

absl::Status NormalizeValues(const char* what, DType dtype, int64_t count, v1::Values& values) {
  const std::array sizes = {values.ints_size(), values.floats_size(), values.strings_size(),
                            values.bytes_size()};
  if (std::count(sizes.begin(), sizes.end(), 0) < 3) {
    return InvalidConfig("the ", what, " must use just one of ints, floats, strings and bytes");
  }
  if (const int given = *std::max_element(sizes.begin(), sizes.end()); given != count) {
    return InvalidConfig("the ", what, " has ", given, " values, but needs ", count);
  }
  if (dtype == v1::DATA_TYPE_STRING) return NormalizeStrings(what, values);
  return VisitNumeric(dtype,
                      [&]<typename T>(T) { return NormalizeNumbers<T>(what, dtype, values); });
}

absl::StatusOr<DType> NormalizeDType(v1::FeatureSpec& spec) {
  absl::AsciiStrToLower(spec.mutable_dtype());
  absl::AsciiStrToLower(spec.mutable_decode());
  const DType dtype = ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_UNSPECIFIED);
  if (spec.decode().empty()) {
    if (dtype == v1::DATA_TYPE_INT64 || dtype == v1::DATA_TYPE_FLOAT32 ||
        dtype == v1::DATA_TYPE_STRING) {
      return dtype;
    }
    return InvalidConfig(
        "unsupported dtype ", Quote(spec.dtype()), "; records hold int64, float32 or string",
        dtype == v1::DATA_TYPE_UNSPECIFIED ? "" : ", and other numbers need decode");
  }
  const bool is_number = dtype != v1::DATA_TYPE_UNSPECIFIED && dtype != v1::DATA_TYPE_STRING;
  if (spec.decode() == "int64") {
    if (dtype == v1::DATA_TYPE_FLOAT32 ||
        (is_number && !IsFloating(dtype) && dtype != v1::DATA_TYPE_INT64))
      return dtype;
    return InvalidConfig("decode \"int64\" needs dtype float32, bool or another integer, not ",
                         Quote(spec.dtype()));
  }
  if (spec.decode() == "float32") {
    if (dtype == v1::DATA_TYPE_FLOAT16 || dtype == v1::DATA_TYPE_FLOAT64) return dtype;
    return InvalidConfig("decode \"float32\" needs dtype float16 or float64, not ",
                         Quote(spec.dtype()));
  }
  if (IsRaw(spec)) {
    if (is_number) return dtype;
    return InvalidConfig("decode ", Quote(spec.decode()),
                         " needs an integer or floating dtype, not ", Quote(spec.dtype()));
  }
  if (spec.decode() == "tensor") {
    if (dtype != v1::DATA_TYPE_UNSPECIFIED) return dtype;
    return InvalidConfig("decode \"tensor\" needs an integer, floating or string dtype, not ",
                         Quote(spec.dtype()));
  }
  return InvalidConfig("unknown decode ", Quote(spec.decode()),
                       R"(; use "int64", "float32", "raw", "zlib" or "tensor")");
}

absl::Status NormalizeRaw(DType dtype, v1::FeatureSpec& spec) {
  if (spec.decode() != "raw" && (spec.big_endian() || spec.has_fixed_length()))
    return InvalidConfig(spec.big_endian() ? "big_endian" : "fixed_length",
                         " needs decode \"raw\"");
  const auto width = static_cast<int64_t>(SizeOf(dtype));
  if (width == 1) spec.clear_big_endian();
  if (spec.has_fixed_length() && (spec.fixed_length() < 1 || spec.fixed_length() > kMaxElements ||
                                  spec.fixed_length() % width != 0)) {
    return InvalidConfig("fixed_length counts bytes, and must be a positive multiple of ", width,
                         " for ", DTypeName(dtype), ", under 2 GiB");
  }
  return absl::OkStatus();
}

absl::Status NormalizeFixed(DType dtype, v1::Fixed& fixed) {
  const absl::StatusOr<int64_t> count = CountElements(fixed.shape());
  if (!count.ok() || !fixed.has_default_()) return count.status();
  return NormalizeValues("default", dtype, *count, *fixed.mutable_default_());
}

absl::Status NormalizePadded(v1::Section section, DType dtype, v1::Padded& padded) {
  const absl::StatusOr<int64_t> count = CountElements(padded.shape());
  if (!count.ok()) return count.status();
  if (*count == 0) return InvalidConfig("a step of this shape has no elements");
  if (section != v1::SECTION_FEATURE_LISTS && !padded.allow_missing()) {
    return InvalidConfig("a padded feature needs allow_missing, except in feature_lists");
  }
  if (section != v1::SECTION_FEATURE_LISTS && padded.pad_steps())
    return InvalidConfig("pad_steps is only for feature_lists");
  if (!padded.has_pad()) return absl::OkStatus();
  return NormalizeValues("pad value, a scalar,", dtype, 1, *padded.mutable_pad());
}

absl::Status CheckSparse(const v1::Sparse& sparse) {
  if (sparse.index_keys().empty() || sparse.index_keys_size() > kMaxRank) {
    return InvalidConfig("a sparse feature needs 1 to ", kMaxRank, " index keys");
  }
  if (sparse.size_size() != sparse.index_keys_size()) {
    return InvalidConfig("there are ", sparse.index_keys_size(), " index keys but ",
                         sparse.size_size(), " sizes");
  }
  if (*std::min_element(sparse.size().begin(), sparse.size().end()) < -1) {
    return InvalidConfig("a size is negative, and only -1 means unbounded");
  }
  return absl::OkStatus();
}

absl::Status CheckTensorShape(const v1::FeatureSpec& spec) {
  const v1::Ragged& ragged = spec.ragged();
  pb::RepeatedField<int64_t> known = ragged.tensor_shape();
  const auto varying = std::ranges::count(known, -1);
  if (known.empty() && ragged.shape_key().empty() && !ragged.tensor_list()) return absl::OkStatus();
  if (varying == 0 || std::ranges::count(known, 0) > 0)
    return InvalidConfig("tensor_shape needs a size of -1, and can have none of 0");
  if (varying > 1 && ragged.shape_key().empty())
    return InvalidConfig("tensor_shape has several sizes of -1, so it needs a shape_key");
  if (ragged.tensor_list() && ragged.shape_key().empty() && !IsRaw(spec))
    return InvalidConfig(R"(tensor_list needs a shape_key, or decode "raw" or "zlib")");
  if (spec.decode() == "tensor") return InvalidConfig("a serialized tensor takes no tensor_shape");
  std::replace(known.begin(), known.end(), int64_t{-1}, int64_t{1});
  return CountElements(known).status();
}

absl::Status NormalizeRagged(v1::Ragged& ragged) {
  std::string& splits = *ragged.mutable_row_splits_dtype();
  absl::AsciiStrToLower(&splits);
  if (splits.empty()) splits = "int32";
  if (splits != "int32" && splits != "int64") {
    return InvalidConfig("row_splits_dtype must be int32 or int64, not ", Quote(splits));
  }
  if (ragged.partitions_size() > kMaxRank)
    return InvalidConfig("there are over ", kMaxRank, " partitions");
  pb::RepeatedField<int64_t> uniform;
  for (const v1::Partition& partition : ragged.partitions()) {
    if (partition.kind_case() == v1::Partition::KIND_NOT_SET)
      return InvalidConfig("a partition is empty");
    if (!partition.has_uniform_row_length()) continue;
    if (partition.uniform_row_length() < 1)
      return InvalidConfig("a uniform row length must be positive");
    uniform.Add(partition.uniform_row_length());
  }
  return CountElements(uniform).status();
}

absl::Status NormalizeLayout(v1::Section section, DType dtype, v1::FeatureSpec& spec) {
  const bool is_list = section == v1::SECTION_FEATURE_LISTS;
  if (is_list && (spec.has_fixed() || spec.has_sparse())) {
    return InvalidConfig("a feature list must be padded, var_len or ragged");
  }
  if (spec.has_var_len()) {
    if (spec.var_len().names().ByteSizeLong() == 0) spec.mutable_var_len()->clear_names();
    return absl::OkStatus();
  }
  if (spec.has_sparse()) {
    if (spec.sparse().names().ByteSizeLong() == 0) spec.mutable_sparse()->clear_names();
    return CheckSparse(spec.sparse());
  }
  EXPARSE_RETURN_IF_ERROR(CheckTensorShape(spec));
  if (spec.has_ragged()) return NormalizeRagged(*spec.mutable_ragged());
  if (spec.has_padded() || is_list) return NormalizePadded(section, dtype, *spec.mutable_padded());
  return NormalizeFixed(dtype, *spec.mutable_fixed());
}

absl::Status NormalizeLength(v1::Section section, v1::FeatureSpec& spec) {
  absl::AsciiStrToLower(spec.mutable_keep());
  if (spec.keep() == "first") spec.clear_keep();
  if (!spec.keep().empty() && spec.keep() != "last")
    return InvalidConfig("keep must be \"first\" or \"last\", not ", Quote(spec.keep()));
  if (!spec.has_length())
    return spec.keep().empty() ? absl::OkStatus() : InvalidConfig("keep needs a length");
  if (!spec.has_padded() && !(spec.has_fixed() && section == v1::SECTION_ITEM_FEATURES))
    return InvalidConfig(
        "length needs a padded feature (FixedLenSequenceFeature), or a fixed one among "
        "item_features");
  if (spec.length() < 1) return InvalidConfig("length must be positive");
  const int64_t step = std::max<int64_t>(CountElements(ShapeOf(spec)).value_or(1), 1);
  if (spec.length() > kMaxElements / step)
    return InvalidConfig("with this length a row has more than ", kMaxElements, " elements");
  return absl::OkStatus();
}

absl::Status CheckRange(DType dtype, const v1::Range& range) {
  if (dtype == v1::DATA_TYPE_STRING) return InvalidConfig("a range needs a numeric dtype");
  if (std::isnan(range.min()) || std::isnan(range.max()) ||
      (range.has_min() && range.has_max() && range.min() > range.max())) {
    return InvalidConfig("the range is empty");
  }
  return absl::OkStatus();
}

// Checks what the features of one section must agree on.
class SectionChecker {
 public:
  absl::Status Add(const v1::FeatureSpec& spec) {
    EXPARSE_RETURN_IF_ERROR(AddName(spec.name()));
    const v1::SparseNames& names =
        spec.has_sparse() ? spec.sparse().names() : spec.var_len().names();
    for (const std::string* name : {&names.indices(), &names.values(), &names.dense_shape()}) {
      if (!name->empty() && *name != spec.name()) EXPARSE_RETURN_IF_ERROR(AddName(*name));
    }
    for (const v1::FeatureSpec& input : spec.cross().inputs()) EXPARSE_RETURN_IF_ERROR(Add(input));
    if (spec.has_cross()) return absl::OkStatus();
    EXPARSE_RETURN_IF_ERROR(AddKey(ValueKey(spec), StoredDType(spec)));
    for (const std::string_view key : StructureKeys(spec))
      EXPARSE_RETURN_IF_ERROR(AddKey(key, "int64"));
    return absl::OkStatus();
  }

 private:
  absl::Status AddName(std::string_view name) {
    if (!IsUtf8(name)) return InvalidConfig("the name is not UTF-8");
    if (!names_.insert(name).second)
      return InvalidConfig("the name ", Quote(name), " is used twice");
    return absl::OkStatus();
  }

  absl::Status AddKey(std::string_view key, std::string_view dtype) {
    if (!IsUtf8(key)) return InvalidConfig("a key is not UTF-8");
    const std::string_view first = dtypes_.try_emplace(key, dtype).first->second;
    if (first == dtype) return absl::OkStatus();
    return InvalidConfig("the key ", Quote(key), " is read as both ", std::string(first), " and ",
                         std::string(dtype));
  }

  // These view the features.
  absl::flat_hash_set<std::string_view> names_;
  absl::flat_hash_map<std::string_view, std::string_view> dtypes_;
};

absl::Status NormalizeFeature(v1::Section section, v1::FeatureSpec& spec, IdNormalizer& ids) {
  const absl::StatusOr<DType> dtype = NormalizeDType(spec);
  if (!dtype.ok()) return dtype.status();
  EXPARSE_RETURN_IF_ERROR(NormalizeRaw(*dtype, spec));
  if (const v1::Drift& drift = spec.drift();
      drift.has_threshold() && !(drift.threshold() > 0 && drift.threshold() <= 1))
    return InvalidConfig("the drift threshold is a share, above 0 and up to 1");
  if (spec.has_range()) EXPARSE_RETURN_IF_ERROR(CheckRange(*dtype, spec.range()));
  EXPARSE_RETURN_IF_ERROR(NormalizeLayout(section, *dtype, spec));
  EXPARSE_RETURN_IF_ERROR(NormalizeLength(section, spec));
  return ids.Normalize(*dtype, spec);
}

absl::Status NormalizeOutput(v1::Section section, v1::FeatureSpec& spec, IdNormalizer& ids,
                             Meter& meter) {
  if (HasUnknownFields(spec)) return UnknownFieldsError();
  if (!spec.has_name()) return InvalidConfig("it has no name");
  if (spec.key() == spec.name()) spec.clear_key();
  const auto normalize = [&](v1::FeatureSpec& one) {
    constexpr size_t kWorkPerFeature = 256 * Meter::kStep;
    return meter.Spend(kWorkPerFeature) ? NormalizeFeature(section, one, ids)
                                        : WhyStopped(meter.allowance());
  };
  return spec.has_cross() ? NormalizeCross(section, spec, normalize, meter.allowance())
                          : normalize(spec);
}

absl::Status NormalizeKind(v1::Config& config) {
  const bool lists = !config.feature_lists().empty();
  const bool items = !config.item_features().empty();
  if (!lists && !items && config.features().empty())
    return InvalidConfig("the config has no features");
  if (lists && items) return InvalidConfig("no record has both feature_lists and item_features");
  RecordKind implied = RecordKind::kExample;
  if (lists) implied = RecordKind::kSequenceExample;
  if (items) implied = RecordKind::kExampleList;
  const char* implied_name = NameOf(implied);

  std::string& kind = *config.mutable_kind();
  absl::AsciiStrToLower(&kind);
  if (kind.empty()) kind = implied_name;
  if (!KindNamed(kind)) {
    return InvalidConfig("unknown kind ", Quote(kind),
                         "; use example, sequence_example or example_list");
  }
  if (implied != RecordKind::kExample && kind != implied_name) {
    return InvalidConfig(lists ? "feature_lists" : "item_features", " need kind ", implied_name,
                         ", not ", kind);
  }
  return absl::OkStatus();
}

}  // namespace

const pb::FieldDescriptor* SectionField(v1::Section section) {
  const int position = section - v1::SECTION_FEATURES;
  return v1::Config::descriptor()->FindFieldByNumber(v1::Config::kFeaturesFieldNumber + position);
}

const FeatureSpecs& SpecsOf(const v1::Config& config, v1::Section section) {
  if (section == v1::SECTION_FEATURES) return config.features();
  return section == v1::SECTION_FEATURE_LISTS ? config.feature_lists() : config.item_features();
}

FeatureSpecs& SpecsOf(v1::Config& config, v1::Section section) {
  if (section == v1::SECTION_FEATURES) return *config.mutable_features();
  return section == v1::SECTION_FEATURE_LISTS ? *config.mutable_feature_lists()
                                              : *config.mutable_item_features();
}

std::vector<std::string_view> StructureKeys(const v1::FeatureSpec& spec) {
  std::vector<std::string_view> keys(spec.sparse().index_keys().begin(),
                                     spec.sparse().index_keys().end());
  for (const v1::Partition& partition : spec.ragged().partitions()) {
    switch (partition.kind_case()) {
      case v1::Partition::kRowSplits: keys.push_back(partition.row_splits()); break;
      case v1::Partition::kRowLengths: keys.push_back(partition.row_lengths()); break;
      case v1::Partition::kRowStarts: keys.push_back(partition.row_starts()); break;
      case v1::Partition::kRowLimits: keys.push_back(partition.row_limits()); break;
      case v1::Partition::kValueRowids: keys.push_back(partition.value_rowids()); break;
      case v1::Partition::kUniformRowLength:
      case v1::Partition::KIND_NOT_SET: break;
    }
  }
  if (!spec.ragged().shape_key().empty()) keys.emplace_back(spec.ragged().shape_key());
  return keys;
}

absl::Status UnknownFieldsError() {
  return InvalidConfig("the config has fields that this release does not know");
}

absl::StatusOr<v1::Config> Canonicalize(v1::Config config) {
  Allowance unlimited;
  Meter meter(unlimited);
  const absl::StatusOr<PackedConfig> packed = Canonicalize(std::move(config), meter);
  if (!packed.ok()) return packed.status();
  return packed->Unpack();
}

absl::StatusOr<PackedConfig> Canonicalize(v1::Config config, Meter& meter, SpecLocation* where,
                                          const WordFileReader& read_words) {
  if (!v1::Config::GetReflection()->GetUnknownFields(config).empty()) return UnknownFieldsError();
  EXPARSE_RETURN_IF_ERROR(NormalizeKind(config));
  PackedConfig packed(std::move(config));
  IdNormalizer ids(packed, read_words, meter);
  for (const v1::Section section : kSections) {
    FeatureSpecs& specs = SpecsOf(packed.message(), section);
    SectionChecker checker;
    for (int i = 0; i < specs.size(); ++i) {
      absl::Status status = NormalizeOutput(section, specs[i], ids, meter);
      if (status.ok()) status = checker.Add(specs[i]);
      if (status.ok()) continue;
      if (!absl::IsInvalidArgument(status)) return status;
      if (where != nullptr) *where = {section, i};
      return FeatureError(specs[i].name(), std::string(status.message()));
    }
    std::sort(specs.pointer_begin(), specs.pointer_end(),
              [](const auto* a, const auto* b) { return a->name() < b->name(); });
  }
  return packed;
}

}  // namespace exparse

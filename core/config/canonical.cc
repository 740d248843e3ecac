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
#include "core/dtype.h"
#include "core/error.h"
#include "core/steps/word_table.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

// No response can hold a row with more elements.
constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

template <typename... Parts>
absl::Status Bad(const Parts&... parts) {
  return Refusal(v1::REASON_INVALID_CONFIG, absl::StrCat(parts...));
}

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
  if (shape.size() > kMaxRank) return Bad("the shape has more than ", kMaxRank, " dimensions");
  int64_t nonzero = 1;
  for (const int64_t dim : shape) {
    if (dim < 0) {
      return Bad(
          "the shape has an unknown or negative dimension; for a varying length use "
          "padded, var_len or ragged");
    }
    if (dim > kMaxElements / nonzero) {
      return Bad("the shape overflows: it has more than ", kMaxElements, " elements");
    }
    nonzero *= std::max<int64_t>(dim, 1);
  }
  return std::count(shape.begin(), shape.end(), 0) > 0 ? 0 : nonzero;
}

absl::Status NormalizeStrings(const char* what, v1::Values& values) {
  if (values.ints_size() + values.floats_size() > 0) {
    return Bad("the ", what, " has numbers, but the dtype is string");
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
    return Bad("the ", what, " has strings, but the dtype is ", DTypeName(dtype));
  }
  if constexpr (std::is_integral_v<T>) {
    if (values.floats_size() > 0) {
      return Bad("the ", what, " has floats, but the dtype is ", DTypeName(dtype));
    }
    for (const int64_t value : values.ints()) {
      if (!std::in_range<T>(value)) return Bad("the ", what, " does not fit ", DTypeName(dtype));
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
    return Bad("the ", what, " must use just one of ints, floats, strings and bytes");
  }
  if (const int given = *std::max_element(sizes.begin(), sizes.end()); given != count) {
    return Bad("the ", what, " has ", given, " values, but needs ", count);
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
    return Bad("unsupported dtype ", Quote(spec.dtype()), "; records hold int64, float32 or string",
               dtype == v1::DATA_TYPE_UNSPECIFIED ? "" : ", and other numbers need decode");
  }
  if (spec.decode() == "int64") {
    if (dtype == v1::DATA_TYPE_FLOAT32 || dtype == v1::DATA_TYPE_INT32) return dtype;
    return Bad("decode \"int64\" needs dtype float32 or int32, not ", Quote(spec.dtype()));
  }
  if (spec.decode() == "raw") {
    if (dtype != v1::DATA_TYPE_UNSPECIFIED && dtype != v1::DATA_TYPE_STRING) return dtype;
    return Bad("decode \"raw\" needs an integer or floating dtype, not ", Quote(spec.dtype()));
  }
  if (spec.decode() == "tensor") {
    if (dtype != v1::DATA_TYPE_UNSPECIFIED) return dtype;
    return Bad("decode \"tensor\" needs an integer, floating or string dtype, not ",
               Quote(spec.dtype()));
  }
  return Bad("unknown decode ", Quote(spec.decode()), R"(; use "int64", "raw" or "tensor")");
}

absl::Status NormalizeRaw(DType dtype, v1::FeatureSpec& spec) {
  if (spec.decode() != "raw" && (spec.big_endian() || spec.has_fixed_length()))
    return Bad(spec.big_endian() ? "big_endian" : "fixed_length", " needs decode \"raw\"");
  const auto width = static_cast<int64_t>(SizeOf(dtype));
  if (width == 1) spec.clear_big_endian();
  if (spec.has_fixed_length() && (spec.fixed_length() < 1 || spec.fixed_length() > kMaxElements ||
                                  spec.fixed_length() % width != 0)) {
    return Bad("fixed_length counts bytes, and must be a positive multiple of ", width, " for ",
               DTypeName(dtype), ", under 2 GiB");
  }
  return absl::OkStatus();
}

// Keras's get_vocabulary() starts with a token for each unknown-word bucket, and Keras takes those
// off again when it is given such a list.
absl::Status DropUnknownTokens(int64_t buckets, WordTable::Words& words) {
  constexpr std::string_view kToken = "[UNK]";
  const auto first_word =
      std::ranges::find_if(words, [&](const auto& word) { return word != kToken; });
  const auto tokens = static_cast<int>(first_word - words.begin());
  const bool follows_mask = words.size() > tokens + 1 && words[tokens + 1] == kToken;
  if (follows_mask || (tokens > 0 && (tokens != buckets || tokens == words.size()))) {
    return Bad(
        "with oov_first, a vocabulary may start with one [UNK] for each of its oov_buckets and "
        "then needs words; "
        "this one has them otherwise, as with a mask token, so its IDs would not be Keras's");
  }
  words.DeleteSubrange(0, tokens);
  return absl::OkStatus();
}

absl::Status NormalizeVocabulary(v1::FeatureSpec& spec, Meter& meter) {
  if (!spec.vocabulary().empty() && !spec.binary_vocabulary().empty())
    return Bad("use just one of vocabulary and binary_vocabulary");
  WordTable::Words& words =
      *(spec.vocabulary().empty() ? spec.mutable_binary_vocabulary() : spec.mutable_vocabulary());
  if (spec.oov_first()) EXPARSE_RETURN_IF_ERROR(DropUnknownTokens(spec.oov_buckets(), words));
  bool is_text = true;
  for (const std::string& word : words) {
    if (!meter.Spend(Meter::kStep + word.size())) return WhyStopped(meter.allowance());
    is_text = is_text && IsUtf8(word);
  }
  if (!meter.allowance().Take(WordTable::BytesFor(static_cast<size_t>(words.size()))))
    return WhyStopped(meter.allowance());
  // The word itself may be a record's value, and so is not for a log or a page.
  if (const auto repeated = WordTable(words, meter).repeated()) {
    return Bad("the vocabulary has a repeated word: words ", repeated->first + 1, " and ",
               repeated->second + 1, ", counting from 1, are the same");
  }
  if (is_text == spec.vocabulary().empty())
    spec.mutable_vocabulary()->Swap(spec.mutable_binary_vocabulary());
  return absl::OkStatus();
}

absl::Status NormalizeIds(DType dtype, v1::FeatureSpec& spec, Meter& meter) {
  if (!spec.vocabulary_file().empty())
    return Bad(
        "only a config file may name a vocabulary_file; give the words themselves as vocabulary");
  if (!HasVocabulary(spec) && (spec.oov_buckets() != 0 || spec.oov_first()))
    return Bad(spec.oov_first() ? "oov_first" : "oov_buckets",
               " needs a vocabulary with at least one word");
  if (!MapsToIds(spec)) return absl::OkStatus();
  if (dtype != v1::DATA_TYPE_STRING)
    return Bad(
        "hash_buckets and vocabulary need dtype string, which is what the record holds; the tensor "
        "is int64");
  if (spec.has_hash_buckets()) {
    if (HasVocabulary(spec))
      return Bad("use hash_buckets or a vocabulary, not both; oov_buckets hashes unknown words");
    return spec.hash_buckets() > 0 ? absl::OkStatus() : Bad("hash_buckets must be positive");
  }
  if (spec.oov_buckets() < 0 || spec.oov_buckets() > INT64_MAX - VocabularyOf(spec).size())
    return Bad("oov_buckets is negative, or too large for an int64 ID");
  if (spec.oov_first() && spec.oov_buckets() == 0)
    return Bad(
        "oov_first needs oov_buckets; Keras's StringLookup has 1 unless its num_oov_indices says "
        "otherwise");
  return NormalizeVocabulary(spec, meter);
}

absl::Status NormalizeFixed(DType dtype, v1::Fixed& fixed) {
  const absl::StatusOr<int64_t> count = CountElements(fixed.shape());
  if (!count.ok() || !fixed.has_default_()) return count.status();
  return NormalizeValues("default", dtype, *count, *fixed.mutable_default_());
}

absl::Status NormalizePadded(v1::Section section, DType dtype, v1::Padded& padded) {
  const absl::StatusOr<int64_t> count = CountElements(padded.shape());
  if (!count.ok()) return count.status();
  if (*count == 0) return Bad("a step of this shape has no elements");
  if (section != v1::SECTION_FEATURE_LISTS && !padded.allow_missing()) {
    return Bad("a padded feature needs allow_missing, except in feature_lists");
  }
  if (section != v1::SECTION_FEATURE_LISTS && padded.pad_steps())
    return Bad("pad_steps is only for feature_lists");
  if (!padded.has_pad()) return absl::OkStatus();
  return NormalizeValues("pad value, a scalar,", dtype, 1, *padded.mutable_pad());
}

absl::Status CheckSparse(const v1::Sparse& sparse) {
  if (sparse.index_keys().empty() || sparse.index_keys_size() > kMaxRank) {
    return Bad("a sparse feature needs 1 to ", kMaxRank, " index keys");
  }
  if (sparse.size_size() != sparse.index_keys_size()) {
    return Bad("there are ", sparse.index_keys_size(), " index keys but ", sparse.size_size(),
               " sizes");
  }
  if (*std::min_element(sparse.size().begin(), sparse.size().end()) < -1) {
    return Bad("a size is negative, and only -1 means unbounded");
  }
  return absl::OkStatus();
}

absl::Status NormalizeRagged(v1::Ragged& ragged) {
  std::string& splits = *ragged.mutable_row_splits_dtype();
  absl::AsciiStrToLower(&splits);
  if (splits.empty()) splits = "int32";
  if (splits != "int32" && splits != "int64") {
    return Bad("row_splits_dtype must be int32 or int64, not ", Quote(splits));
  }
  if (ragged.partitions_size() > kMaxRank) return Bad("there are over ", kMaxRank, " partitions");
  pb::RepeatedField<int64_t> uniform;
  for (const v1::Partition& partition : ragged.partitions()) {
    if (partition.kind_case() == v1::Partition::KIND_NOT_SET) return Bad("a partition is empty");
    if (!partition.has_uniform_row_length()) continue;
    if (partition.uniform_row_length() < 1) return Bad("a uniform row length must be positive");
    uniform.Add(partition.uniform_row_length());
  }
  return CountElements(uniform).status();
}

absl::Status NormalizeLayout(v1::Section section, DType dtype, v1::FeatureSpec& spec) {
  const bool is_list = section == v1::SECTION_FEATURE_LISTS;
  if (is_list && (spec.has_fixed() || spec.has_sparse())) {
    return Bad("a feature list must be padded, var_len or ragged");
  }
  if (spec.has_var_len()) {
    if (spec.var_len().names().ByteSizeLong() == 0) spec.mutable_var_len()->clear_names();
    return absl::OkStatus();
  }
  if (spec.has_sparse()) {
    if (spec.sparse().names().ByteSizeLong() == 0) spec.mutable_sparse()->clear_names();
    return CheckSparse(spec.sparse());
  }
  if (spec.has_ragged()) return NormalizeRagged(*spec.mutable_ragged());
  if (spec.has_padded() || is_list) return NormalizePadded(section, dtype, *spec.mutable_padded());
  return NormalizeFixed(dtype, *spec.mutable_fixed());
}

absl::Status CheckRange(DType dtype, const v1::Range& range) {
  if (dtype == v1::DATA_TYPE_STRING) return Bad("a range needs a numeric dtype");
  if (std::isnan(range.min()) || std::isnan(range.max()) ||
      (range.has_min() && range.has_max() && range.min() > range.max())) {
    return Bad("the range is empty");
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
    std::string_view stored = spec.dtype();
    if (!spec.decode().empty()) stored = spec.decode() == "int64" ? "int64" : "string";
    EXPARSE_RETURN_IF_ERROR(AddKey(ValueKey(spec), stored));
    for (const std::string_view key : StructureKeys(spec))
      EXPARSE_RETURN_IF_ERROR(AddKey(key, "int64"));
    return absl::OkStatus();
  }

 private:
  absl::Status AddName(std::string_view name) {
    if (!IsUtf8(name)) return Bad("the name is not UTF-8");
    if (!names_.insert(name).second) return Bad("the name ", Quote(name), " is used twice");
    return absl::OkStatus();
  }

  absl::Status AddKey(std::string_view key, std::string_view dtype) {
    if (!IsUtf8(key)) return Bad("a key is not UTF-8");
    const std::string_view first = dtypes_.try_emplace(key, dtype).first->second;
    if (first == dtype) return absl::OkStatus();
    return Bad("the key ", Quote(key), " is read as both ", std::string(first), " and ",
               std::string(dtype));
  }

  // These view the features.
  absl::flat_hash_set<std::string_view> names_;
  absl::flat_hash_map<std::string_view, std::string_view> dtypes_;
};

absl::Status NormalizeFeature(v1::Section section, v1::FeatureSpec& spec, Meter& meter) {
  if (HasUnknownFields(spec)) return UnknownFieldsError();
  if (!spec.has_name()) return Bad("it has no name");
  const absl::StatusOr<DType> dtype = NormalizeDType(spec);
  if (!dtype.ok()) return dtype.status();
  EXPARSE_RETURN_IF_ERROR(NormalizeRaw(*dtype, spec));
  EXPARSE_RETURN_IF_ERROR(NormalizeIds(*dtype, spec, meter));
  if (const v1::Drift& drift = spec.drift();
      drift.has_threshold() && !(drift.threshold() > 0 && drift.threshold() <= 1))
    return Bad("the drift threshold is a share, above 0 and up to 1");
  if (spec.key() == spec.name()) spec.clear_key();
  if (spec.has_range()) EXPARSE_RETURN_IF_ERROR(CheckRange(*dtype, spec.range()));
  return NormalizeLayout(section, *dtype, spec);
}

absl::Status NormalizeKind(v1::Config& config) {
  const bool lists = !config.feature_lists().empty();
  const bool items = !config.item_features().empty();
  if (!lists && !items && config.features().empty()) return Bad("the config has no features");
  if (lists && items) return Bad("no record has both feature_lists and item_features");
  RecordKind implied = RecordKind::kExample;
  if (lists) implied = RecordKind::kSequenceExample;
  if (items) implied = RecordKind::kExampleList;
  const char* implied_name = NameOf(implied);

  std::string& kind = *config.mutable_kind();
  absl::AsciiStrToLower(&kind);
  if (kind.empty()) kind = implied_name;
  if (std::count(kRecordKindNames.begin(), kRecordKindNames.end(), kind) == 0) {
    return Bad("unknown kind ", Quote(kind), "; use example, sequence_example or example_list");
  }
  if (implied != RecordKind::kExample && kind != implied_name) {
    return Bad(lists ? "feature_lists" : "item_features", " need kind ", implied_name, ", not ",
               kind);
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
  return keys;
}

absl::Status UnknownFieldsError() {
  return Bad("the config has fields that this release does not know");
}

absl::StatusOr<v1::Config> Canonicalize(v1::Config config) {
  Allowance unlimited;
  Meter meter(unlimited);
  return Canonicalize(std::move(config), meter);
}

absl::StatusOr<v1::Config> Canonicalize(v1::Config config, Meter& meter, SpecLocation* where) {
  constexpr size_t kWorkPerFeature = 256 * Meter::kStep;
  if (!v1::Config::GetReflection()->GetUnknownFields(config).empty()) return UnknownFieldsError();
  EXPARSE_RETURN_IF_ERROR(NormalizeKind(config));
  for (const v1::Section section : kSections) {
    FeatureSpecs& specs = SpecsOf(config, section);
    SectionChecker checker;
    for (int i = 0; i < specs.size(); ++i) {
      if (!meter.Spend(kWorkPerFeature)) return WhyStopped(meter.allowance());
      absl::Status status = NormalizeFeature(section, specs[i], meter);
      if (status.ok()) status = checker.Add(specs[i]);
      if (status.ok()) continue;
      if (!absl::IsInvalidArgument(status)) return status;
      if (where != nullptr) *where = {section, i};
      return FeatureError(specs[i].name(), std::string(status.message()));
    }
    std::sort(specs.pointer_begin(), specs.pointer_end(),
              [](const auto* a, const auto* b) { return a->name() < b->name(); });
  }
  return config;
}

}  // namespace exparse

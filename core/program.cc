#include "core/program.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/config/canonical.h"
#include "core/decode/staging.h"

namespace exparse {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

// Compiling or measuring a feature, apart from its defaults.
constexpr size_t kFeatureWork = 256 * Meter::kStep;

const v1::Values& FillOf(const v1::FeatureSpec& spec) {
  return spec.has_fixed() ? spec.fixed().default_() : spec.padded().pad();
}

const Strings& StringsIn(const v1::Values& values) {
  return values.bytes().empty() ? values.strings() : values.bytes();
}

size_t BytesIn(const Strings& strings) {
  size_t bytes = 0;
  for (const std::string& value : strings) bytes += value.size();
  return bytes;
}

// Every value in a record has this many elements, and so needs no row splits of its own.
bool IsExact(const v1::FeatureSpec& spec, v1::Section section) {
  return spec.has_fixed() ||
         (spec.has_padded() && section == v1::SECTION_FEATURE_LISTS && !spec.padded().pad_steps());
}

// The most tensors that a feature has.
size_t MostTensors(const v1::FeatureSpec& spec, v1::Section section) {
  if (spec.has_fixed()) return 1;
  if (spec.has_padded()) return 2;
  if (!spec.has_ragged()) return 3;
  return (section == v1::SECTION_FEATURES ? 2 : 3) +
         static_cast<size_t>(spec.ragged().partitions_size());
}

// A string's memory on the heap, with the allocator's overhead.
size_t HeapBytes(size_t size) { return size < 16 ? 0 : size + 24; }

size_t FeatureBytes(const v1::FeatureSpec& spec, v1::Section section) {
  // SpaceUsedLong leaves out the allocator's overhead.
  constexpr size_t kOverheadPerSpec = 192;
  constexpr size_t kOverheadPerString = 24;
  constexpr size_t kLongestSuffix = sizeof("/row_splits_16");
  const v1::Values& fill = FillOf(spec);
  const auto strings = static_cast<size_t>(StringsIn(fill).size());
  const size_t numbers =
      static_cast<size_t>(fill.ints_size()) + static_cast<size_t>(fill.floats_size());
  const size_t dims = static_cast<size_t>(spec.fixed().shape_size()) +
                      static_cast<size_t>(spec.padded().shape_size()) +
                      static_cast<size_t>(spec.ragged().partitions_size());
  const v1::SparseNames& names = spec.has_sparse() ? spec.sparse().names() : spec.var_len().names();
  size_t bytes = spec.SpaceUsedLong() + kOverheadPerSpec + names.ByteSizeLong() +
                 sizeof(Program::Feature) + sizeof(FeatureInfo) + 4 * sizeof(size_t) +
                 dims * (sizeof(int64_t) + 2 * kOverheadPerString) + HeapBytes(numbers * 8);
  if (spec.dtype() == "string") {
    bytes +=
        HeapBytes(std::max<size_t>(strings, 1) * sizeof(StringRef)) + strings * kOverheadPerString;
    if (strings > 0)
      bytes += 2 * sizeof(std::string) + HeapBytes(BytesIn(StringsIn(fill)) + kSlack);
  }
  if (MapsToIds(spec)) {
    bytes += IdMap::BytesFor(spec, std::max<size_t>(strings, 1)) +
             static_cast<size_t>(VocabularyOf(spec).size()) * kOverheadPerString;
  }
  const size_t name = spec.name().size();
  bytes += MostTensors(spec, section) * (sizeof(TensorInfo) + HeapBytes(name) +
                                         HeapBytes(name + (spec.has_fixed() ? 0 : kLongestSuffix)));
  std::vector<std::string_view> keys = StructureKeys(spec);
  keys.push_back(ValueKey(spec));
  for (const std::string_view key : keys)
    bytes += sizeof(Program::Column) + 2 * sizeof(uint32_t) + KeyTable::BytesFor(key);
  return bytes;
}

template <typename T>
void AppendElement(T element, std::string& out) {
  out.append(reinterpret_cast<const char*>(&element), sizeof(element));
}

std::string NumberFill(const v1::Values& values, DType dtype) {
  std::string fill;
  VisitNumeric(dtype, [&]<typename T>(T zero) {
    fill.reserve(sizeof(T) * static_cast<size_t>(values.ints_size() + values.floats_size()));
    for (const int64_t value : values.ints()) AppendElement(static_cast<T>(value), fill);
    for (const double value : values.floats()) AppendElement(static_cast<T>(value), fill);
    if (fill.empty()) AppendElement(zero, fill);
  });
  return fill;
}

// The fill views a new element of `owner`, whose slack keeps it on the heap and
// so in place.
std::string StringFill(const Strings& strings, std::vector<std::string>& owner) {
  std::string fill;
  if (strings.empty()) {
    AppendElement(StringRef{kNothing.data(), 0}, fill);
    return fill;
  }
  std::string& text = owner.emplace_back();
  text.reserve(BytesIn(strings) + kSlack);
  fill.reserve(sizeof(StringRef) * static_cast<size_t>(strings.size()));
  for (const std::string& value : strings) text += value;
  text.append(kSlack, '\0');
  const char* next = text.data();
  for (const std::string& value : strings) {
    AppendElement(StringRef{next, value.size()}, fill);
    next += value.size();
  }
  return fill;
}

ListKind StoredKind(DType dtype, Program::Decode decode) {
  if (decode == Program::Decode::kRaw || decode == Program::Decode::kTensor ||
      dtype == v1::DATA_TYPE_STRING)
    return ListKind::kBytes;
  return dtype == v1::DATA_TYPE_FLOAT32 && decode == Program::Decode::kPlain ? ListKind::kFloat
                                                                             : ListKind::kInt64;
}

void SetShape(Program::Feature& feature) {
  const v1::FeatureSpec& spec = *feature.spec;
  const auto& shape = spec.has_fixed() ? spec.fixed().shape() : spec.padded().shape();
  feature.inner_shape.assign(shape.begin(), shape.end());
  // As in TensorFlow, uniform partitions with no ragged one inside them are
  // dimensions of the flat values.
  const auto& partitions = spec.ragged().partitions();
  int ragged = partitions.size();
  for (; ragged > 0 && partitions[ragged - 1].has_uniform_row_length(); --ragged) {
    feature.inner_shape.insert(feature.inner_shape.begin(),
                               partitions[ragged - 1].uniform_row_length());
  }
  for (const int64_t dim : feature.inner_shape) feature.inner_size *= static_cast<size_t>(dim);

  const bool nested = feature.section != v1::SECTION_FEATURES;
  const bool exact = IsExact(spec, feature.section);
  feature.dense = spec.has_fixed() || spec.has_padded();
  feature.partition_levels = static_cast<size_t>(ragged);
  feature.levels = (nested ? 1 : 0) + (exact ? 0 : 1) + feature.partition_levels;
  feature.needs_shaping = !exact && (spec.has_sparse() || ragged > 0 || feature.inner_size > 1);
}

}  // namespace

size_t Program::MemoryBytesFor(const v1::Config& canonical, Meter& meter) {
  constexpr size_t kOverhead = 512;  // The plan, its ID, and the headers of these vectors.
  size_t bytes = sizeof(Program) + kOverhead;
  for (const v1::Section section : kSections) {
    if (!SpecsOf(canonical, section).empty()) bytes += KeyTable::kLeastBytes;
    for (const v1::FeatureSpec& spec : SpecsOf(canonical, section)) {
      if (!meter.Spend(kFeatureWork)) return bytes;
      bytes += FeatureBytes(spec, section);
    }
  }
  return bytes;
}

Program::Program(CheckedConfig config, Meter& meter)
    : config_(std::move(config.canonical)),
      id_(std::move(config.id)),
      kind_(static_cast<RecordKind>(
          std::find(kRecordKindNames.begin(), kRecordKindNames.end(), config_.kind()) -
          kRecordKindNames.begin())),
      memory_bytes_(config.plan_bytes) {
  // Growing by doubling would hold up to three times the memory.
  size_t features = 0;
  size_t columns = 0;
  size_t tensors = 1;
  for (const v1::Section section : kSections) {
    for (const v1::FeatureSpec& spec : SpecsOf(std::as_const(config_), section)) {
      ++features;
      columns += 1 + StructureKeys(spec).size();
      tensors += MostTensors(spec, section);
    }
  }
  features_.reserve(features);
  feature_infos_.reserve(features);
  columns_.reserve(columns);
  tensors_.reserve(tensors);

  const bool is_list = kind_ == RecordKind::kExampleList;
  outer_ = AddScope(v1::SECTION_FEATURES, meter);
  inner_ = AddScope(is_list ? v1::SECTION_ITEM_FEATURES : v1::SECTION_FEATURE_LISTS, meter);
  if (!is_list) return;
  tensors_.push_back(
      {"list_sizes", "", v1::SECTION_ITEM_FEATURES, v1::ROLE_LIST_SIZES, v1::DATA_TYPE_INT64});
  ++dim_count_;
}

Program::Scope Program::AddScope(v1::Section section, Meter& meter) {
  Scope scope;
  scope.first_column = columns_.size();
  for (const v1::FeatureSpec& spec : SpecsOf(std::as_const(config_), section)) {
    if (!meter.Spend(kFeatureWork)) return scope;
    AddFeature(spec, section, meter);
  }
  scope.end_column = columns_.size();
  const absl::Span<Column> columns = absl::MakeSpan(columns_).subspan(scope.first_column);

  std::vector<std::string_view> keys;
  absl::flat_hash_map<std::string_view, size_t> slots;
  scope.slot_starts.assign(columns.size() + 1, 0);
  for (Column& column : columns) {
    if (!meter.Spend(16 * Meter::kStep)) return scope;
    const auto [it, is_new] = slots.try_emplace(column.key, keys.size());
    if (is_new) keys.push_back(column.key);
    column.slot = it->second;
    column.tallied = is_new;
    ++scope.slot_starts[column.slot];
  }
  // A counting sort, which leaves each slot's count turned into its start.
  for (Column& column : columns) column.shared = scope.slot_starts[column.slot] > 1;
  std::partial_sum(scope.slot_starts.begin(), scope.slot_starts.end(), scope.slot_starts.begin());
  scope.by_slot.resize(columns.size());
  for (size_t i = scope.end_column; i-- > scope.first_column;)
    scope.by_slot[--scope.slot_starts[columns_[i].slot]] = static_cast<uint32_t>(i);
  scope.keys = KeyTable(keys, meter);
  return scope;
}

void Program::AddFeature(const v1::FeatureSpec& spec, v1::Section section, Meter& meter) {
  Feature feature;
  feature.spec = &spec;
  feature.section = section;
  feature.first_column = columns_.size();
  feature.first_tensor = tensors_.size();
  feature.first_dim = dim_count_;
  SetShape(feature);
  columns_.push_back(ValuesColumn(feature, meter));
  for (const std::string_view key : StructureKeys(spec)) {
    Column& column = columns_.emplace_back();
    column.key = key;
    column.kind = ListKind::kInt64;
    column.dtype = v1::DATA_TYPE_INT64;
    column.width = sizeof(int64_t);
    column.empty_as_missing = spec.empty_as_missing();
    column.fill.assign(column.width, '\0');
  }
  feature.column_count = columns_.size() - feature.first_column;
  for (Column& column : absl::MakeSpan(columns_).subspan(feature.first_column)) {
    column.feature = features_.size();
    column.tensor = feature.first_tensor;
  }
  AddTensors(feature);

  const Column& values = columns_[feature.first_column];
  const bool is_string = values.dtype == v1::DATA_TYPE_STRING;
  // A shape with no elements counts too, so that the limit on output bounds time.
  if (feature.levels == 0) {
    min_row_bytes_ += values.count == 0
                          ? kLeastRowBytes
                          : values.count * (is_string ? sizeof(int32_t) : values.width);
  }
  if (values.in_place) {
    in_place_row_bytes_ += values.count * values.width;
  } else {
    staged_features_.push_back(features_.size());
  }
  if (feature.needs_shaping) shaped_features_.push_back(features_.size());
  const bool required = spec.has_padded() ? !spec.padded().allow_missing() : values.required;
  feature_infos_.push_back({&spec, section, values.dtype, required, feature.first_tensor,
                            tensors_.size() - feature.first_tensor});
  features_.push_back(std::move(feature));
}

Program::Column Program::ValuesColumn(const Feature& feature, Meter& meter) {
  const v1::FeatureSpec& spec = *feature.spec;
  Column column;
  column.key = ValueKey(spec);
  column.is_values = true;
  column.dtype = ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_UNSPECIFIED);
  if (spec.decode() == "int64") column.decode = Decode::kFromInt64;
  if (spec.decode() == "raw") column.decode = Decode::kRaw;
  if (spec.decode() == "tensor") column.decode = Decode::kTensor;
  column.fixed_length = static_cast<size_t>(spec.fixed_length());
  column.kind = StoredKind(column.dtype, column.decode);
  column.empty_as_missing = spec.empty_as_missing();
  column.big_endian = spec.big_endian();

  column.exact = IsExact(spec, feature.section);
  column.count = column.exact ? feature.inner_size : 0;
  column.required =
      column.exact && (spec.has_fixed() ? !spec.fixed().has_default_() : !spec.empty_as_missing());

  const v1::Values& fill = FillOf(spec);
  if (column.dtype == v1::DATA_TYPE_STRING) {
    column.width = sizeof(StringRef);
    column.fill = StringFill(StringsIn(fill), fill_strings_);
    column.fill_string_bytes = BytesIn(StringsIn(fill));
    if (MapsToIds(spec))
      column.ids =
          id_maps_.emplace_back(std::make_unique<IdMap>(spec, AsStrings(column.fill), meter)).get();
  } else {
    column.width = SizeOf(column.dtype);
    column.fill = NumberFill(fill, column.dtype);
    column.fill_is_zero = column.fill.find_first_not_of('\0') == std::string::npos;
    column.in_place = feature.levels == 0;
  }
  return column;
}

void Program::AddTensors(const Feature& feature) {
  const v1::FeatureSpec& spec = *feature.spec;
  const auto add = [&](const std::string& name, v1::Role role, DType dtype, size_t rank) {
    tensors_.push_back({name, spec.name(), feature.section, role, dtype});
    dim_count_ += rank;
  };
  const auto named = [&](const std::string& given, const char* part) {
    return given.empty() ? absl::StrCat(spec.name(), "/", part) : given;
  };
  const DType dtype = MapsToIds(spec) ? v1::DATA_TYPE_INT64 : columns_[feature.first_column].dtype;
  const size_t inner_rank = feature.inner_shape.size();

  if (spec.has_ragged()) {
    add(named("", "values"), v1::ROLE_VALUES, dtype, 1 + inner_rank);
    const DType splits =
        spec.ragged().row_splits_dtype() == "int32" ? v1::DATA_TYPE_INT32 : v1::DATA_TYPE_INT64;
    for (size_t level = 0; level < feature.levels; ++level) {
      add(absl::StrCat(spec.name(), "/row_splits_", level), v1::ROLE_ROW_SPLITS, splits, 1);
    }
  } else if (spec.has_var_len() || spec.has_sparse()) {
    const v1::SparseNames& names =
        spec.has_sparse() ? spec.sparse().names() : spec.var_len().names();
    add(named(names.values(), "values"), v1::ROLE_VALUES, dtype, 1);
    add(named(names.indices(), "indices"), v1::ROLE_INDICES, v1::DATA_TYPE_INT64, 2);
    add(named(names.dense_shape(), "dense_shape"), v1::ROLE_DENSE_SHAPE, v1::DATA_TYPE_INT64, 1);
  } else {
    add(spec.name(), v1::ROLE_VALUES, dtype, 1 + feature.levels + inner_rank);
    if (feature.section == v1::SECTION_FEATURE_LISTS) {
      add(named("", "lengths"), v1::ROLE_LENGTHS, v1::DATA_TYPE_INT64, 1);
    }
  }
}

}  // namespace exparse

#include "core/compile/program.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/compile/fill.h"
#include "core/compile/program_size.h"
#include "core/config/canonical.h"

namespace exparse {
namespace {

ListKind StoredKind(const v1::FeatureSpec& spec) {
  const std::string_view stored = StoredDType(spec);
  if (stored == "int64") return ListKind::kInt64;
  return stored == "float32" ? ListKind::kFloat : ListKind::kBytes;
}

void SetTensorShape(const v1::Ragged& ragged, Program::Feature& feature) {
  Program::TensorShape& shape = feature.tensor_shape.emplace(Program::TensorShape());
  shape.dims.assign(ragged.tensor_shape().begin(), ragged.tensor_shape().end());
  const auto inner = std::find(shape.dims.rbegin(), shape.dims.rend(), -1).base();
  shape.ragged_dims = static_cast<size_t>(inner - shape.dims.begin());
  shape.is_list = ragged.tensor_list();
  shape.has_shape_key = !ragged.shape_key().empty();
  feature.inner_shape.assign(inner, shape.dims.end());
  feature.partitions.resize(feature.partitions.size() + shape.levels(),
                            {v1::Partition::KIND_NOT_SET, 0});
}

void SetShape(const v1::FeatureSpec& spec, Program::Feature& feature) {
  feature.inner_shape.assign(ShapeOf(spec).begin(), ShapeOf(spec).end());
  // As in TensorFlow, uniform partitions with no ragged one inside them are dimensions of the
  // flat values.
  for (const v1::Partition& partition : spec.ragged().partitions())
    feature.partitions.push_back(
        {partition.kind_case(), static_cast<size_t>(partition.uniform_row_length())});
  std::vector<Program::Partition>& partitions = feature.partitions;
  if (!spec.ragged().tensor_shape().empty()) SetTensorShape(spec.ragged(), feature);
  for (; !feature.tensor_shape && !partitions.empty() &&
         partitions.back().kind == v1::Partition::kUniformRowLength;
       partitions.pop_back())
    feature.inner_shape.insert(feature.inner_shape.begin(),
                               static_cast<int64_t>(partitions.back().uniform_length));
  for (const int64_t dim : feature.inner_shape) feature.inner_size *= static_cast<size_t>(dim);
  feature.index_sizes.assign(spec.sparse().size().begin(), spec.sparse().size().end());

  const bool nested = feature.section != v1::SECTION_FEATURES;
  const bool exact = IsExact(spec, feature.section);
  if (spec.has_ragged()) feature.layout = Program::Layout::kRagged;
  if (spec.has_var_len() || spec.has_sparse()) feature.layout = Program::Layout::kSparse;
  feature.levels = (nested ? 1 : 0) + (exact ? 0 : 1) + partitions.size();
  feature.needs_shaping = !exact && (spec.has_sparse() || !partitions.empty() ||
                                     feature.inner_size > 1 || feature.tensor_shape);
  feature.needs_sorting = spec.has_sparse() && !spec.sparse().already_sorted();
  if (spec.has_length()) {
    const bool is_within_items = feature.section == v1::SECTION_ITEM_FEATURES && !exact;
    feature.length = {is_within_items ? 1U : 0U, static_cast<size_t>(spec.length()),
                      spec.keep() == "last"};
  }
}

Program::Input ValuesInput(const v1::FeatureSpec& spec, const Program::Feature& feature) {
  Program::Input input;
  input.key = ValueKey(spec);
  input.is_values = true;
  input.dtype = ParseDType(spec.dtype()).value_or(v1::DATA_TYPE_UNSPECIFIED);
  input.width = WidthOf(input.dtype);
  if (!spec.decode().empty())
    input.decode = IsRaw(spec) ? Program::Decode::kRaw : Program::Decode::kCast;
  if (spec.decode() == "tensor") input.decode = Program::Decode::kTensor;
  input.raw = {static_cast<size_t>(spec.fixed_length()), spec.big_endian(),
               spec.decode() == "zlib"};
  input.kind = StoredKind(spec);
  input.exact = IsExact(spec, feature.section);
  input.count = input.exact ? feature.inner_size : 0;
  input.required =
      input.exact && (spec.has_fixed() ? !spec.fixed().has_default_() : !spec.empty_as_missing());
  return input;
}

Program::Input StructureInput(std::string_view key) {
  Program::Input input;
  input.key = key;
  input.kind = ListKind::kInt64;
  input.dtype = v1::DATA_TYPE_INT64;
  input.width = sizeof(int64_t);
  return input;
}

Program::Input SizesInput(const Program::Input& values) {
  Program::Input input = StructureInput(values.key);
  input.kind = values.kind;
  input.decode = values.decode;
  input.raw = values.raw;
  input.raw.gives_sizes = true;
  return input;
}

}  // namespace

Program::Program(CheckedConfig config, Meter& meter)
    : config_(std::move(config.canonical)),
      id_(std::move(config.id)),
      kind_(*KindNamed(config_.message().kind())),
      for_table_(config.for_table),
      known_keys_(std::move(config.known_keys)),
      memory_bytes_(config.plan_bytes) {
  // Growing by doubling would hold up to three times the memory.
  size_t features = 0;
  size_t inputs = 0;
  size_t tensors = 1;
  for (const v1::Section section : kSections) {
    ForEachSpec(config_.message(), section, [&](const v1::FeatureSpec& spec) {
      ++features;
      inputs += InputCount(spec);
      tensors += MostTensors(spec, section);
    });
  }
  features_.reserve(features);
  feature_infos_.reserve(features);
  inputs_.reserve(inputs);
  keys_.reserve(inputs);
  tensors_.reserve(tensors);

  first_dims_.reserve(tensors + 1);

  const bool is_list = kind_ == RecordKind::kExampleList;
  outer_ = AddSection(v1::SECTION_FEATURES, meter);
  inner_ = AddSection(is_list ? v1::SECTION_ITEM_FEATURES : v1::SECTION_FEATURE_LISTS, meter);
  if (is_list)
    AddTensor(
        {"list_sizes", "", v1::SECTION_ITEM_FEATURES, v1::ROLE_LIST_SIZES, v1::DATA_TYPE_INT64}, 1);
  usual_tensors_ = tensors_.size();
  for (const size_t i : written_features_) {
    Feature& feature = features_[i];
    if (feature.layout != Layout::kSparse || feature.section != v1::SECTION_FEATURE_LISTS) continue;
    const std::string& name = feature_infos_[i].spec->name();
    feature.outputs.step_counts = AddTensor(
        {name + "/step_counts", name, feature.section, v1::ROLE_STEP_COUNTS, v1::DATA_TYPE_INT64},
        2);
  }
}

Program::Scope Program::AddSection(v1::Section section, Meter& meter) {
  const size_t first_input = inputs_.size();
  for (const v1::FeatureSpec& spec : SpecsOf(std::as_const(config_).message(), section)) {
    for (const v1::FeatureSpec& input : spec.cross().inputs())
      AddFeature(input, section, /*is_crossed=*/true, meter);
    if (!meter.Spend(kFeatureWork * static_cast<size_t>(1 + spec.cross().inputs_size()))) return {};
    spec.has_cross() ? AddCross(spec, section)
                     : AddFeature(spec, section, /*is_crossed=*/false, meter);
  }
  return MakeScope(section, first_input, meter);
}

void Program::AddFeature(const v1::FeatureSpec& spec, v1::Section section, bool is_crossed,
                         Meter& meter) {
  Feature feature;
  feature.section = section;
  feature.owner = features_.size();
  feature.list_required = !for_table_ && section == v1::SECTION_FEATURE_LISTS &&
                          spec.has_padded() && !spec.padded().allow_missing();
  SetShape(spec, feature);
  if (spec.has_range()) {
    Range& range = feature.range.emplace(Range());
    if (spec.range().has_min()) range.min = spec.range().min();
    if (spec.range().has_max()) range.max = spec.range().max();
  }

  feature.first_input = inputs_.size();
  inputs_.push_back(ValuesInput(spec, feature));
  for (const std::string_view key : StructureKeys(spec)) inputs_.push_back(StructureInput(key));
  if (NeedsStringSizes(spec)) inputs_.push_back(SizesInput(inputs_[feature.first_input]));
  feature.input_count = inputs_.size() - feature.first_input;
  for (Input& input : absl::MakeSpan(inputs_).subspan(feature.first_input)) {
    input.feature = features_.size();
    input.empty_as_missing = spec.empty_as_missing();
  }
  Input& values = inputs_[feature.first_input];
  // A step that lacks its values is of the wrong shape, and not absent.
  values.required &= !for_table_ || section == v1::SECTION_FEATURE_LISTS;
  if (IsNarrowedInt64(spec) &&
      (is_crossed || spec.has_hash_buckets() || config_.VocabularyOf(spec) != nullptr)) {
    values.dtype = v1::DATA_TYPE_INT64;
    values.width = sizeof(int64_t);
  }
  const bool is_string = values.dtype == v1::DATA_TYPE_STRING;
  has_strings_ |= is_string;

  const StepSpec step_spec{spec, values.dtype, config_.VocabularyOf(spec)};
  for (const StepKind* kind : kStepKinds) {
    if (kind->is_in(step_spec)) feature.steps.push_back(kind->make(step_spec));
  }
  if (is_crossed && is_string && feature.steps.empty())
    feature.steps.push_back(MakeFingerprintStep());
  if (!feature.steps.empty() && feature.steps[0]->may_refuse())
    values.checker = feature.steps[0].get();
  if (feature.length) feature.length->comes_first = step_spec.vocabulary == nullptr;
  CompileFill(spec, values.dtype, feature, fill_strings_, meter);
  const size_t first_tensor = tensors_.size();
  if (!is_crossed)
    AddTensors(spec, feature.steps.empty() ? values.dtype : feature.steps.back()->dtype(), feature);

  // A shape with no elements counts too, so that the limit on output bounds time.
  const size_t least_bytes = values.count == 0 || is_crossed
                                 ? kLeastRowBytes
                                 : values.count * (is_string ? sizeof(int32_t) : values.width);
  const bool fills_rows = values.exact && !for_table_;
  if (fills_rows && section == v1::SECTION_FEATURES && !is_crossed) min_row_bytes_ += least_bytes;
  if (values.exact && section == v1::SECTION_ITEM_FEATURES)
    min_item_bytes_ += feature.length || for_table_ ? kLeastRowBytes : least_bytes;
  feature.in_place =
      feature.levels == 0 && !is_string && feature.steps.empty() && !is_crossed && !for_table_;
  if (feature.in_place) in_place_row_bytes_ += values.count * values.width;
  if (!feature.in_place) staged_features_.push_back(features_.size());
  if (!feature.in_place && !is_crossed) written_features_.push_back(features_.size());
  const bool required = spec.has_padded() ? !spec.padded().allow_missing() : values.required;
  feature_infos_.push_back({&spec,
                            section,
                            values.dtype,
                            required,
                            step_spec.vocabulary != nullptr,
                            first_tensor,
                            tensors_.size() - first_tensor,
                            {}});
  features_.push_back(std::move(feature));
}

void Program::AddCross(const v1::FeatureSpec& spec, v1::Section section) {
  Feature feature;
  feature.section = section;
  feature.owner = features_.size();
  SetShape(spec, feature);
  Cross& cross = feature.cross.emplace(Cross{
      Modulus(static_cast<uint64_t>(spec.hash_buckets())), IsExact(spec, section), for_table_, {}});
  size_t index = features_.size() - static_cast<size_t>(spec.cross().inputs_size());
  for (const v1::FeatureSpec& input_spec : spec.cross().inputs()) {
    Feature& input = features_[index];
    input.owner = feature.owner;
    const size_t blocks =
        IsExact(input_spec, section) ? 1 : static_cast<size_t>(input_spec.length());
    // The features do not move, since their room was reserved.
    cross.inputs.push_back({index++, blocks * input.inner_size, input.fill});
  }
  const int64_t fill = cross.is_scalar ? cross.OfFills() : 0;
  feature.fill.assign(reinterpret_cast<const char*>(&fill), sizeof(fill));
  const size_t first_tensor = tensors_.size();
  AddTensors(spec, v1::DATA_TYPE_INT64, feature);
  staged_features_.push_back(features_.size());
  written_features_.push_back(features_.size());
  feature_infos_.push_back({.spec = &spec,
                            .section = section,
                            .dtype = v1::DATA_TYPE_INT64,
                            .first_tensor = first_tensor,
                            .tensor_count = tensors_.size() - first_tensor,
                            .keys = {}});
  features_.push_back(std::move(feature));
}

size_t Program::AddTensor(TensorInfo info, size_t rank) {
  tensors_.push_back(std::move(info));
  first_dims_.push_back(first_dims_.back() + rank);
  return tensors_.size() - 1;
}

void Program::AddTensors(const v1::FeatureSpec& spec, DType dtype, Feature& feature) {
  const auto add = [&](const std::string& name, v1::Role role, DType type, size_t rank) {
    return AddTensor({name, spec.name(), feature.section, role, type}, rank);
  };
  const auto named = [&](const std::string& given, const char* part) {
    return given.empty() ? absl::StrCat(spec.name(), "/", part) : given;
  };
  const size_t inner_rank = feature.inner_shape.size();
  Outputs& outputs = feature.outputs;
  switch (feature.layout) {
    case Layout::kDense:
      outputs.values = add(spec.name(), v1::ROLE_VALUES, dtype, 1 + feature.levels + inner_rank);
      if (feature.section == v1::SECTION_FEATURE_LISTS)
        outputs.lengths = add(named("", "lengths"), v1::ROLE_LENGTHS, v1::DATA_TYPE_INT64, 1);
      break;
    case Layout::kSparse: {
      const v1::SparseNames& names =
          spec.has_sparse() ? spec.sparse().names() : spec.var_len().names();
      outputs.values = add(named(names.values(), "values"), v1::ROLE_VALUES, dtype, 1);
      outputs.indices =
          add(named(names.indices(), "indices"), v1::ROLE_INDICES, v1::DATA_TYPE_INT64, 2);
      outputs.dense_shape = add(named(names.dense_shape(), "dense_shape"), v1::ROLE_DENSE_SHAPE,
                                v1::DATA_TYPE_INT64, 1);
      break;
    }
    case Layout::kRagged: {
      outputs.values = add(named("", "values"), v1::ROLE_VALUES, dtype, 1 + inner_rank);
      const DType splits =
          spec.ragged().row_splits_dtype() == "int32" ? v1::DATA_TYPE_INT32 : v1::DATA_TYPE_INT64;
      for (size_t level = 0; level < feature.levels; ++level)
        outputs.row_splits.push_back(
            add(absl::StrCat(spec.name(), "/row_splits_", level), v1::ROLE_ROW_SPLITS, splits, 1));
      break;
    }
  }
}

}  // namespace exparse

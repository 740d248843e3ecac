#include "analysis/saved_model/parse_op.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/saturating.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/decode/wire.h"
#include "core/dtype.h"
#include "core/error.h"

namespace exparse::saved_model {
namespace {

namespace config = exparse::v1;

constexpr int kBoolDType = 10;
// A constant may stand for any number of copies of its last value.
constexpr size_t kMaxConstantValues = size_t{1} << 24;

// One group of an op's features: the dense, sparse or ragged ones of the context or of the lists.
struct Group {
  enum Layout : uint8_t { kDense, kSparse, kRagged };

  config::Section section;
  Layout layout;
  const char* types;  // An attribute, as is the next.
  const char* shapes_or_split_types;
};

// Where an op has its keys and defaults.
struct OpForm {
  const char* name;
  const char* kind;
  // In the order of their keys, which start at input 2.
  std::vector<Group> groups;
  bool has_input_for_each_key;  // Otherwise each group has a vector of keys.
  size_t inputs_after_defaults;
};

const OpForm* FormOf(const std::string& op) {
  constexpr config::Section kOuter = config::SECTION_FEATURES;
  constexpr config::Section kLists = config::SECTION_FEATURE_LISTS;
  constexpr Group kSparse = {kOuter, Group::kSparse, "sparse_types", ""};
  constexpr Group kDense = {kOuter, Group::kDense, "Tdense", "dense_shapes"};
  constexpr Group kRagged = {kOuter, Group::kRagged, "ragged_value_types", "ragged_split_types"};
  constexpr Group kSparseContext = {kOuter, Group::kSparse, "context_sparse_types", ""};
  constexpr Group kDenseContext = {kOuter, Group::kDense, "Tcontext_dense", "context_dense_shapes"};
  constexpr Group kRaggedContext = {kOuter, Group::kRagged, "context_ragged_value_types",
                                    "context_ragged_split_types"};
  constexpr Group kSparseLists = {kLists, Group::kSparse, "feature_list_sparse_types", ""};
  constexpr Group kDenseLists = {kLists, Group::kDense, "feature_list_dense_types",
                                 "feature_list_dense_shapes"};
  constexpr Group kRaggedLists = {kLists, Group::kRagged, "feature_list_ragged_value_types",
                                  "feature_list_ragged_split_types"};
  static const std::vector<OpForm> forms = {
      {"ParseExample", "example", {kSparse, kDense}, true, 0},
      {"ParseExampleV2", "example", {kSparse, kDense, kRagged}, false, 0},
      {"ParseSingleSequenceExample",
       "sequence_example",
       {kSparseContext, kDenseContext, kSparseLists, kDenseLists},
       true,
       1},
      {"ParseSequenceExampleV2",
       "sequence_example",
       {kSparseContext, kDenseContext, kRaggedContext, kSparseLists, kDenseLists, kRaggedLists},
       false,
       0}};
  const auto found = std::ranges::find(forms, op, &OpForm::name);
  return found == forms.end() ? nullptr : &*found;
}

absl::Status NotWhole(const v1::Node& op) {
  return absl::InvalidArgumentError(absl::StrCat("its ", op.op(), " op is not well formed"));
}

// Booleans become ints. False if the constant is not whole.
bool Expand(const v1::Constant& constant, config::Values& values) {
  size_t count = 1;
  for (const v1::Shape::Dim& dim : constant.shape().dims())
    count = SaturatingMultiply(count, static_cast<size_t>(dim.size()));
  if (count > kMaxConstantValues) return false;
  const std::string& content = constant.content();
  const auto expand = [&]<typename T>(T, const auto& listed, auto& out) {
    const bool has_one = content.size() == sizeof(T);  // As the value of a Fill may.
    if (!content.empty() && !has_one && content.size() != count * sizeof(T)) return false;
    for (int i = 0; std::cmp_less(i, count); ++i) {
      const T last = listed.empty() ? T{} : static_cast<T>(listed[std::min(i, listed.size() - 1)]);
      out.Add(content.empty()
                  ? last
                  : wire::Load<T>(&content[has_one ? 0 : static_cast<size_t>(i) * sizeof(T)]));
    }
    return true;
  };
  switch (constant.dtype()) {
    case config::DATA_TYPE_FLOAT32:
      return expand(float{}, constant.floats(), *values.mutable_floats());
    case config::DATA_TYPE_INT32:
      return expand(int32_t{}, constant.int32s(), *values.mutable_ints());
    case config::DATA_TYPE_INT64:
      return expand(int64_t{}, constant.int64s(), *values.mutable_ints());
    case kBoolDType: return expand(uint8_t{}, constant.bools(), *values.mutable_ints());
    case config::DATA_TYPE_STRING: break;
    default: return false;
  }
  const auto& strings = constant.strings();
  const std::string last = strings.empty() ? "" : strings[strings.size() - 1];
  if (!content.empty() || last.size() * count > 16 * kMaxConstantValues) return false;
  for (int i = 0; std::cmp_less(i, count); ++i)
    values.add_bytes(i < strings.size() ? strings[i] : last);
  return true;
}

class OpReader {
 public:
  OpReader(Graph& graph, const Origin& op)
      : graph_(graph), op_(op), node_(*op.node), form_(*FormOf(node_.op())) {}

  absl::StatusOr<config::Config> Read() {
    config::Config made;
    made.set_kind(form_.kind);
    for (const Group& group : form_.groups) {
      const absl::StatusOr<config::Values> keys = NextKeys(group);
      if (!keys.ok()) return keys.status();
      for (int i = 0; i < keys->bytes_size(); ++i) {
        config::FeatureSpec& spec = *SpecsOf(made, group.section).Add();
        spec.set_name(keys->bytes(i));
        if (const absl::Status status = Describe(group, i, spec); !status.ok())
          return FeatureError(spec.name(), std::string(status.message()));
      }
    }
    return Canonicalize(std::move(made));
  }

 private:
  absl::StatusOr<config::Values> NextKeys(const Group& group) {
    config::Values keys;
    const int inputs = form_.has_input_for_each_key ? Count(group) : 1;
    for (int i = 0; i < inputs; ++i, ++next_keys_) {
      if (Count(group) > 0) EXPARSE_RETURN_IF_ERROR(AddConstant(next_keys_, "a key", keys));
    }
    if (keys.bytes_size() != Count(group)) return NotWhole(node_);
    return keys;
  }

  int Count(const Group& group) const {
    return AttributeOf(node_, group.types).list().types_size();
  }

  absl::StatusOr<v1::Constant> ConstantAt(const Origin& of, size_t input, const char* what) {
    const std::optional<Origin> origin = graph_.TraceInput(of, input);
    if (!origin) return NotWhole(node_);
    if (origin->node->op() == "Const") return AttributeOf(*origin->node, "value").constant();
    if (origin->node->op() != "Fill" || of.node != &node_) {
      return absl::InvalidArgumentError(
          absl::StrCat(what, " is no constant, but comes from the op ", Quote(origin->node->op())));
    }
    const absl::StatusOr<v1::Constant> shape = ConstantAt(*origin, 0, what);
    absl::StatusOr<v1::Constant> filled = shape.ok() ? ConstantAt(*origin, 1, what) : shape;
    if (!filled.ok()) return filled;
    config::Values dims;
    if (!Expand(*shape, dims)) return NotWhole(node_);
    filled->clear_shape();
    for (const int64_t dim : dims.ints()) filled->mutable_shape()->add_dims()->set_size(dim);
    return filled;
  }

  absl::Status AddConstant(size_t input, const char* what, config::Values& values) {
    const absl::StatusOr<v1::Constant> constant = ConstantAt(op_, input, what);
    if (!constant.ok()) return constant.status();
    return Expand(*constant, values) ? absl::OkStatus() : NotWhole(node_);
  }

  // The older op lists the keys that may be missing, and the newer has a flag for each.
  absl::Status SetAllowMissing(int index, config::FeatureSpec& spec) {
    constexpr size_t kKeysInput = 1;
    constexpr size_t kFlagsInput = 8;
    const bool by_key = form_.has_input_for_each_key;
    config::Values values;
    EXPARSE_RETURN_IF_ERROR(
        AddConstant(by_key ? kKeysInput : kFlagsInput, "allow_missing", values));
    if (!by_key && index >= values.ints_size()) return NotWhole(node_);
    spec.mutable_padded()->set_allow_missing(
        by_key ? std::ranges::count(values.bytes(), spec.name()) > 0 : values.ints(index) != 0);
    return absl::OkStatus();
  }

  absl::Status Describe(const Group& group, int index, config::FeatureSpec& spec) {
    const auto name_of = [](int type) {
      return config::DataType_IsValid(type) ? DTypeName(static_cast<DType>(type))
                                            : absl::StrCat(type);
    };
    spec.set_dtype(name_of(AttributeOf(node_, group.types).list().types(index)));
    const std::string more_name = group.shapes_or_split_types;
    const v1::Attribute::List& more = AttributeOf(node_, more_name).list();
    if (group.layout == Group::kSparse) {
      spec.mutable_var_len();
    } else if (group.layout == Group::kRagged && index < more.types_size()) {
      spec.mutable_ragged()->set_row_splits_dtype(name_of(more.types(index)));
    } else if (group.layout == Group::kDense && index < more.shapes_size() &&
               !more.shapes(index).unknown_rank()) {
      return DescribeDense(group, index, more.shapes(index), spec);
    } else {
      return NotWhole(node_);
    }
    return absl::OkStatus();
  }

  absl::Status DescribeDense(const Group& group, int index, const v1::Shape& shape,
                             config::FeatureSpec& spec) {
    const bool is_list = group.section == config::SECTION_FEATURE_LISTS;
    const bool varies = !is_list && !shape.dims().empty() && shape.dims(0).size() == -1;
    auto& dims = *(is_list || varies ? spec.mutable_padded()->mutable_shape()
                                     : spec.mutable_fixed()->mutable_shape());
    for (int i = varies ? 1 : 0; i < shape.dims_size(); ++i) dims.Add(shape.dims(i).size());

    if (is_list) return SetAllowMissing(index, spec);
    config::Values values;
    const auto& inputs = node_.inputs();
    const auto tensors = std::count_if(inputs.begin(), inputs.end(), [](const std::string& input) {
      return !input.starts_with('^');
    });
    EXPARSE_RETURN_IF_ERROR(AddConstant(
        static_cast<size_t>(tensors - Count(group) + index) - form_.inputs_after_defaults,
        "its default", values));
    if (varies) spec.mutable_padded()->set_allow_missing(true);
    if (values.ByteSizeLong() == 0) return absl::OkStatus();  // It is required.
    *(varies ? spec.mutable_padded()->mutable_pad() : spec.mutable_fixed()->mutable_default_()) =
        std::move(values);
    return absl::OkStatus();
  }

  Graph& graph_;
  const Origin& op_;
  const v1::Node& node_;
  const OpForm& form_;
  size_t next_keys_ = 2;  // The input that has the next group's keys.
};

}  // namespace

bool IsParseOp(const v1::Node& node) {
  return node.op().starts_with("Parse") && node.op().find("Example") != std::string::npos;
}

bool IsReadableParseOp(const v1::Node& node) { return FormOf(node.op()) != nullptr; }

absl::StatusOr<config::Config> ConfigOf(Graph& graph, const Origin& op) {
  return OpReader(graph, op).Read();
}

}  // namespace exparse::saved_model

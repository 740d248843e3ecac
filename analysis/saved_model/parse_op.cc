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
  size_t keys_input;  // A vector of keys. ParseExample has an input for each key instead.
  const char* types;  // An attribute, as is the next.
  const char* shapes_or_split_types;
  const char* values_output;
};

// The groups are in the order of the op's outputs, and the defaults are its last inputs.
std::vector<Group> GroupsOf(const std::string& op) {
  constexpr config::Section kOuter = config::SECTION_FEATURES;
  constexpr config::Section kLists = config::SECTION_FEATURE_LISTS;
  if (op == "ParseExample" || op == "ParseExampleV2") {
    return {
        {kOuter, Group::kSparse, 2, "sparse_types", "", "sparse_values"},
        {kOuter, Group::kDense, 3, "Tdense", "dense_shapes", "dense_values"},
        {kOuter, Group::kRagged, 4, "ragged_value_types", "ragged_split_types", "ragged_values"}};
  }
  if (op != "ParseSequenceExampleV2") return {};
  return {
      {kOuter, Group::kSparse, 2, "context_sparse_types", "", "context_sparse_values"},
      {kOuter, Group::kDense, 3, "Tcontext_dense", "context_dense_shapes", "context_dense_values"},
      {kOuter, Group::kRagged, 4, "context_ragged_value_types", "context_ragged_split_types",
       "context_ragged_values"},
      {kLists, Group::kSparse, 5, "feature_list_sparse_types", "", "feature_list_sparse_values"},
      {kLists, Group::kDense, 6, "feature_list_dense_types", "feature_list_dense_shapes",
       "feature_list_dense_values"},
      {kLists, Group::kRagged, 7, "feature_list_ragged_value_types",
       "feature_list_ragged_split_types", "feature_list_ragged_values"}};
}
constexpr size_t kAllowMissingInput = 8;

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
    if (!content.empty() && content.size() != count * sizeof(T)) return false;
    for (int i = 0; std::cmp_less(i, count); ++i) {
      const T last = listed.empty() ? T{} : static_cast<T>(listed[std::min(i, listed.size() - 1)]);
      out.Add(content.empty() ? last : wire::Load<T>(&content[static_cast<size_t>(i) * sizeof(T)]));
    }
    return true;
  };
  switch (constant.dtype()) {
    case config::DATA_TYPE_FLOAT32:
      return expand(float{}, constant.floats(), *values.mutable_floats());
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
  OpReader(Graph& graph, const Origin& op) : graph_(graph), op_(op), node_(*op.node) {}

  absl::StatusOr<config::Config> Read() {
    config::Config made;
    made.set_kind(node_.op() == "ParseSequenceExampleV2" ? "sequence_example" : "example");
    for (const Group& group : GroupsOf(node_.op())) {
      const absl::StatusOr<config::Values> keys = KeysOf(group);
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

  absl::StatusOr<config::Values> KeysOf(const Group& group) {
    const auto count = static_cast<size_t>(Count(group));
    config::Values keys;
    if (node_.op() == "ParseExample") {
      const size_t before =
          group.layout == Group::kSparse ? 0 : static_cast<size_t>(Count(GroupsOf(node_.op())[0]));
      for (size_t i = 0; i < count; ++i)
        EXPARSE_RETURN_IF_ERROR(AddConstant(2 + before + i, "a key", keys));
    } else if (count > 0) {
      EXPARSE_RETURN_IF_ERROR(AddConstant(group.keys_input, "a list of keys", keys));
    }
    if (keys.bytes_size() != Count(group)) return NotWhole(node_);
    return keys;
  }

  int Count(const Group& group) const {
    return AttributeOf(node_, group.types).list().types_size();
  }

 private:
  absl::Status AddConstant(size_t input, const char* what, config::Values& values) {
    const std::optional<Origin> origin = graph_.TraceInput(op_, input);
    if (!origin) return NotWhole(node_);
    if (origin->node->op() != "Const") {
      return absl::InvalidArgumentError(
          absl::StrCat(what, " is no constant, but comes from the op ", Quote(origin->node->op())));
    }
    return Expand(AttributeOf(*origin->node, "value").constant(), values) ? absl::OkStatus()
                                                                          : NotWhole(node_);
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

    config::Values values;
    if (is_list) {
      EXPARSE_RETURN_IF_ERROR(AddConstant(kAllowMissingInput, "allow_missing", values));
      if (index >= values.ints_size()) return NotWhole(node_);
      spec.mutable_padded()->set_allow_missing(values.ints(index) != 0);
      return absl::OkStatus();
    }
    const auto& inputs = node_.inputs();
    const auto tensors = std::count_if(inputs.begin(), inputs.end(), [](const std::string& input) {
      return !input.starts_with('^');
    });
    EXPARSE_RETURN_IF_ERROR(
        AddConstant(static_cast<size_t>(tensors - Count(group) + index), "its default", values));
    if (varies) spec.mutable_padded()->set_allow_missing(true);
    if (values.ByteSizeLong() == 0) return absl::OkStatus();  // It is required.
    *(varies ? spec.mutable_padded()->mutable_pad() : spec.mutable_fixed()->mutable_default_()) =
        std::move(values);
    return absl::OkStatus();
  }

  Graph& graph_;
  const Origin& op_;
  const v1::Node& node_;
};

}  // namespace

bool IsParseOp(const v1::Node& node) {
  return node.op().starts_with("Parse") && node.op().find("Example") != std::string::npos;
}

bool IsReadableParseOp(const v1::Node& node) { return !GroupsOf(node.op()).empty(); }

absl::StatusOr<config::Config> ConfigOf(Graph& graph, const Origin& op) {
  return OpReader(graph, op).Read();
}

std::optional<std::string> KeyOfOutput(Graph& graph, const Origin& output) {
  OpReader reader(graph, output);
  size_t first = 0;  // The group's first output, as the graph counts them.
  for (const Group& group : GroupsOf(output.node->op())) {
    const auto count = static_cast<size_t>(reader.Count(group));
    // Sparse values come after their indices.
    const size_t index = !output.group.empty()
                             ? output.index
                             : output.index - first - (group.layout == Group::kSparse ? count : 0);
    if (index < count && (output.group.empty() || output.group == group.values_output)) {
      const absl::StatusOr<config::Values> keys = reader.KeysOf(group);
      return keys.ok() ? std::optional(keys->bytes(static_cast<int>(index))) : std::nullopt;
    }
    // A feature list has its lengths, or another level of row splits.
    const size_t more = group.section == config::SECTION_FEATURE_LISTS ? 1 : 0;
    first += count *
             (group.layout == Group::kSparse ? 3 : (group.layout == Group::kDense ? 1 : 2) + more);
  }
  return std::nullopt;
}

}  // namespace exparse::saved_model

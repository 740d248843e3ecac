#include "core/config/tfx_schema.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {
namespace {

using Declared = tfx::v1::Feature;
using tfx::v1::Schema;
using tfx::v1::SparseFeature;
using Representation = tfx::v1::TensorRepresentation;
using Representations = std::map<std::string, Representation>;
using Path = std::vector<std::string>;

// The struct whose members are a SequenceExample's feature lists.
constexpr char kSequenceStruct[] = "##SEQUENCE##";
// A schema gives one default value for a whole shape, which a config spells out.
constexpr int64_t kMaxDefaultValues = int64_t{1} << 22;

template <typename Either>
bool InUse(const Either& feature) {
  const tfx::v1::LifecycleStage stage = feature.lifecycle_stage();
  return !feature.deprecated() && (stage == tfx::v1::UNKNOWN_STAGE || stage == tfx::v1::BETA ||
                                   stage == tfx::v1::PRODUCTION);
}

Representation RaggedAt(const Path& path) {
  Representation tensor;
  tensor.mutable_ragged_tensor()->mutable_feature_path()->mutable_step()->Add(path.begin(),
                                                                              path.end());
  return tensor;
}

Path ValuePath(const Representation& tensor) {
  if (tensor.has_dense_tensor()) return {tensor.dense_tensor().column_name()};
  if (tensor.has_varlen_sparse_tensor()) return {tensor.varlen_sparse_tensor().column_name()};
  if (tensor.has_sparse_tensor()) return {tensor.sparse_tensor().value_column_name()};
  const auto& steps = tensor.ragged_tensor().feature_path().step();
  return {steps.begin(), steps.end()};
}

// The columns that a tensor is made of, each as the name that its own tensor would have.
std::vector<std::string> SourceColumns(const Representation& tensor) {
  Path path = ValuePath(tensor);
  if (path.empty()) return {};
  const auto& indices = tensor.sparse_tensor().index_column_names();
  std::vector<std::string> columns(indices.begin(), indices.end());
  columns.push_back(absl::StrJoin(path, "."));
  for (const Representation::Ragged::Partition& partition : tensor.ragged_tensor().partition()) {
    if (!partition.has_row_length()) continue;
    path.back() = partition.row_length();
    columns.push_back(absl::StrJoin(path, "."));
  }
  return columns;
}

class EnvironmentFilter {
 public:
  EnvironmentFilter(const std::string& environment, Schema& schema)
      : environment_(environment), schema_(schema) {}

  absl::Status Apply() {
    known_.insert(schema_.default_environment().begin(), schema_.default_environment().end());
    Filter("", *schema_.mutable_feature());
    if (!known_.contains(environment_)) {
      const auto quoted = [](std::string* out, const std::string& name) { *out += Quote(name); };
      return Refusal(
          v1::REASON_INVALID_CONFIG,
          absl::StrCat("the schema has no environment ", Quote(environment_), "; it has ",
                       known_.empty() ? "none" : absl::StrJoin(known_, ", ", quoted)));
    }
    const auto is_gone = [&](const auto& column) { return gone_.contains(column.name()); };
    EraseIf(*schema_.mutable_sparse_feature(), [&](const SparseFeature& sparse) {
      return is_gone(sparse.value_feature()) ||
             std::any_of(sparse.index_feature().begin(), sparse.index_feature().end(), is_gone);
    });
    for (auto& [name, group] : *schema_.mutable_tensor_representation_group()) {
      auto& tensors = *group.mutable_tensor_representation();
      for (auto it = tensors.begin(); it != tensors.end();) {
        const bool lost =
            std::ranges::any_of(SourceColumns(it->second), [&](const std::string& column) {
              return gone_.contains(column) ||
                     gone_.contains(column.substr(0, column.find('.')) + ".");
            });
        it = lost ? tensors.erase(it) : std::next(it);
      }
    }
    return absl::OkStatus();
  }

 private:
  template <typename List, typename Predicate>
  static void EraseIf(List& list, Predicate predicate) {
    list.erase(std::remove_if(list.begin(), list.end(), predicate), list.end());
  }

  // A schema with no default environments is taken to put a feature in all, unless it names some.
  bool Contains(const Declared& feature) const {
    const auto lists = [&](const auto& names) {
      return std::find(names.begin(), names.end(), environment_) != names.end();
    };
    const bool by_default = schema_.default_environment().empty()
                                ? feature.in_environment().empty()
                                : lists(schema_.default_environment());
    return (by_default || lists(feature.in_environment())) && !lists(feature.not_in_environment());
  }

  void Filter(const std::string& prefix, google::protobuf::RepeatedPtrField<Declared>& features) {
    for (Declared& feature : features) {
      known_.insert(feature.in_environment().begin(), feature.in_environment().end());
      known_.insert(feature.not_in_environment().begin(), feature.not_in_environment().end());
      const std::string column = prefix + feature.name();
      if (feature.has_struct_domain())
        Filter(column + ".", *feature.mutable_struct_domain()->mutable_feature());
      if (!Contains(feature)) gone_.insert(feature.has_struct_domain() ? column + "." : column);
    }
    EraseIf(features, [&](const Declared& feature) { return !Contains(feature); });
  }

  const std::string& environment_;
  Schema& schema_;
  std::set<std::string> known_;
  std::set<std::string> gone_;  // Columns. A struct's name is followed by a dot.
};

class Deriver {
 public:
  Deriver(const Schema& schema, Allowance& allowance) : schema_(schema), allowance_(allowance) {}

  absl::StatusOr<v1::Config> Derive() {
    for (const Declared& feature : schema_.feature()) {
      EXPARSE_RETURN_IF_ERROR(Declare({feature.name()}, feature));
      for (const Declared& member : feature.struct_domain().feature())
        EXPARSE_RETURN_IF_ERROR(Declare({feature.name(), member.name()}, member));
    }
    if (schema_.generate_legacy_feature_spec()) {
      return Refusal(v1::REASON_INVALID_CONFIG, "generate_legacy_feature_spec is not supported");
    }
    const auto& groups = schema_.tensor_representation_group();
    if (const auto group = groups.find(""); group != groups.end()) {
      for (const auto& [name, tensor] : group->second.tensor_representation()) {
        // Each of its columns' names repeats the whole path.
        const size_t columns = 1 + static_cast<size_t>(tensor.ragged_tensor().partition_size());
        EXPARSE_RETURN_IF_ERROR(Charge(4 * columns * tensor.SpaceUsedLong()));
        tensors_[name] = tensor;
        in_group_.insert(name);
        for (std::string& column : SourceColumns(tensor)) in_group_.insert(std::move(column));
      }
    }
    for (const SparseFeature& sparse : schema_.sparse_feature()) {
      if (InUse(sparse)) EXPARSE_RETURN_IF_ERROR(InferSparse(sparse));
    }
    for (const Declared& feature : schema_.feature()) {
      // Of two features with one name, the last counts.
      if (InUse(feature) && !in_sparse_.contains(feature.name()) &&
          features_.at({feature.name()}) == &feature) {
        EXPARSE_RETURN_IF_ERROR(Infer(feature));
      }
    }
    v1::Config config;
    if (features_.contains({kSequenceStruct})) config.set_kind("sequence_example");
    for (const auto& [name, representation] : tensors_)
      EXPARSE_RETURN_IF_ERROR(AddSpec(name, representation, config));
    return config;
  }

 private:
  absl::Status Charge(size_t bytes) const {
    return allowance_.MayContinue() && allowance_.Take(bytes) ? absl::OkStatus()
                                                              : WhyStopped(allowance_);
  }

  // Charges for the feature's representation and spec too, each of which has its names.
  absl::Status Declare(const Path& path, const Declared& feature) {
    constexpr size_t kBytesPerFeature = 1024;
    constexpr size_t kCopiesOfNames = 8;
    EXPARSE_RETURN_IF_ERROR(Charge(kBytesPerFeature + 2 * feature.shape().SpaceUsedLong() +
                                   kCopiesOfNames * (path.front().size() + path.back().size())));
    features_[path] = &feature;
    return absl::OkStatus();
  }

  absl::Status InferSparse(const SparseFeature& sparse) {
    in_sparse_.insert(sparse.value_feature().name());
    for (const SparseFeature::Reference& index : sparse.index_feature())
      in_sparse_.insert(index.name());
    if (in_group_.contains(sparse.name())) return absl::OkStatus();

    Representation::Sparse& tensor = *(tensors_[sparse.name()] = {}).mutable_sparse_tensor();
    for (const SparseFeature::Reference& index : sparse.index_feature()) {
      const auto it = features_.find({index.name()});
      if (it == features_.end()) {
        return FeatureError(sparse.name(),
                            "the index feature " + Quote(index.name()) + " is not in the schema");
      }
      int64_t size = -1;
      if (const tfx::v1::IntDomain& domain = it->second->int_domain();
          it->second->has_int_domain()) {
        if (!domain.has_min() || domain.min() != 0 || !domain.has_max() ||
            domain.max() == INT64_MAX) {
          return FeatureError(index.name(),
                              "the int_domain of an index feature needs min: 0 and a max");
        }
        size = domain.max() + 1;
      }
      tensor.mutable_dense_shape()->add_dim()->set_size(size);
      tensor.add_index_column_names(index.name());
    }
    tensor.set_value_column_name(sparse.value_feature().name());
    tensor.set_already_sorted(sparse.is_sorted());
    return absl::OkStatus();
  }

  absl::Status Infer(const Declared& feature) {
    const std::string& name = feature.name();
    if (feature.type() == Declared::STRUCT) {
      if (feature.struct_domain().sparse_feature_size() > 0) {
        return FeatureError(name, "a sparse_feature in a struct_domain is not supported");
      }
      for (const Declared& member : feature.struct_domain().feature()) {
        const std::string tensor = name + "." + member.name();
        if (!in_group_.contains(tensor)) tensors_[tensor] = RaggedAt({name, member.name()});
      }
      return absl::OkStatus();
    }
    if (in_group_.contains(name)) return absl::OkStatus();
    if (feature.has_shape()) {
      if (feature.presence().min_fraction() != 1) {
        return FeatureError(name, "a feature with a shape needs presence { min_fraction: 1 }");
      }
      Representation::Dense& dense = *tensors_[name].mutable_dense_tensor();
      dense.set_column_name(name);
      *dense.mutable_shape() = feature.shape();
    } else if (schema_.represent_variable_length_as_ragged()) {
      tensors_[name] = RaggedAt({name});
    } else {
      tensors_[name].mutable_varlen_sparse_tensor()->set_column_name(name);
    }
    return absl::OkStatus();
  }

  absl::Status SetFixed(const Representation::Dense& dense, v1::FeatureSpec& spec) const {
    v1::Fixed& fixed = *spec.mutable_fixed();
    double count = 1;
    for (const auto& dim : dense.shape().dim()) {
      fixed.add_shape(dim.size());
      count *= static_cast<double>(dim.size());
    }
    if (!dense.has_default_value()) return absl::OkStatus();
    if (count > kMaxDefaultValues)
      return FeatureError(spec.name(), "the shape is too large for a default_value");
    const Representation::DefaultValue& value = dense.default_value();
    if (!(spec.dtype() == "int64"
              ? value.has_int_value()
              : (spec.dtype() == "string" ? value.has_bytes_value() : value.has_float_value()))) {
      return FeatureError(spec.name(), "the default_value is not of the feature's type");
    }
    const size_t each = value.has_bytes_value() ? 80 + value.bytes_value().size() : 24;
    EXPARSE_RETURN_IF_ERROR(Charge(static_cast<size_t>(std::max(count, 0.0)) * each));
    v1::Values& values = *fixed.mutable_default_();
    for (int i = 0; i < count; ++i) {
      if (value.has_int_value()) values.add_ints(value.int_value());
      if (value.has_float_value()) values.add_floats(value.float_value());
      if (value.has_bytes_value()) values.add_bytes(value.bytes_value());
    }
    return absl::OkStatus();
  }

  static void SetSparse(const Representation::Sparse& tensor, v1::Sparse& sparse) {
    *sparse.mutable_index_keys() = tensor.index_column_names();
    for (const auto& dim : tensor.dense_shape().dim()) sparse.add_size(dim.size());
    sparse.set_already_sorted(tensor.already_sorted());
  }

  static void SetRagged(const Representation::Ragged& tensor, v1::Ragged& ragged) {
    ragged.set_row_splits_dtype(
        tensor.row_partition_dtype() == Representation::Ragged::INT32 ? "int32" : "int64");
    for (const Representation::Ragged::Partition& from : tensor.partition()) {
      v1::Partition& to = *ragged.add_partitions();
      if (from.has_row_length()) to.set_row_lengths(from.row_length());
      if (from.has_uniform_row_length()) to.set_uniform_row_length(from.uniform_row_length());
    }
  }

  absl::Status AddSpec(const std::string& name, const Representation& tensor,
                       v1::Config& config) const {
    const Path path = ValuePath(tensor);
    if (path.empty())
      return FeatureError(name, "this kind of tensor_representation is not supported");
    if (path.size() > 2 || (path.size() == 2 && path[0] != kSequenceStruct)) {
      return FeatureError(
          path[0], absl::StrCat("the only STRUCT supported is one level of ", kSequenceStruct));
    }
    const auto it = features_.find(path);
    if (it == features_.end())
      return FeatureError(name, "its values, " + Quote(path.back()) + ", are not in the schema");
    const std::map<Declared::Type, const char*> dtypes = {
        {Declared::BYTES, "string"}, {Declared::INT, "int64"}, {Declared::FLOAT, "float32"}};
    const Declared::Type type = it->second->type();
    if (!dtypes.contains(type)) {
      return FeatureError(
          path.back(), absl::StrCat("type ", Declared::Type_Name(type), " is not supported here"));
    }

    v1::FeatureSpec& spec =
        *(path.size() == 2 ? config.add_feature_lists() : config.add_features());
    spec.set_name(name);
    spec.set_key(path.back());
    spec.set_dtype(dtypes.at(type));
    if (tensor.has_dense_tensor()) return SetFixed(tensor.dense_tensor(), spec);
    if (tensor.has_varlen_sparse_tensor()) spec.mutable_var_len();
    if (tensor.has_sparse_tensor()) SetSparse(tensor.sparse_tensor(), *spec.mutable_sparse());
    if (tensor.has_ragged_tensor()) SetRagged(tensor.ragged_tensor(), *spec.mutable_ragged());
    return absl::OkStatus();
  }

  const Schema& schema_;
  Allowance& allowance_;
  std::map<Path, const Declared*> features_;
  // No tensor is inferred for these names: the tensors of the default group and their columns,
  // and the columns of sparse features.
  std::set<std::string> in_group_;
  std::set<std::string> in_sparse_;
  Representations tensors_;
};

}  // namespace

absl::Status KeepEnvironment(const std::string& environment, Schema& schema) {
  return EnvironmentFilter(environment, schema).Apply();
}

absl::StatusOr<v1::Config> ConfigFromSchema(const Schema& schema, Allowance& allowance) {
  return Deriver(schema, allowance).Derive();
}

}  // namespace exparse

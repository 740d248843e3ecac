#include "tests/support/value_tree.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "exparse/v1/tensor.pb.h"

namespace exparse::testing {
namespace {

using Elements = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

Numbers NumbersOf(const Elements& elements) {
  Numbers numbers;
  for (const std::string& element : elements) numbers.push_back(NumberIn<int64_t>(element.data()));
  return numbers;
}

const v1::Feature& Lookup(const v1::Features& features, std::string_view key) {
  const auto it = features.feature().find(std::string(key));
  return it == features.feature().end() ? v1::Feature::default_instance() : it->second;
}

// The elements of a tensor, as libprotobuf reads it.
Elements ElementsOf(const v1::Tensor& tensor, size_t width) {
  Elements elements;
  const std::string& content = tensor.tensor_content();
  for (size_t at = 0; at < content.size(); at += width)
    elements.push_back(content.substr(at, width));
  if (!content.empty()) return elements;
  const auto add = [&](const auto& numbers) {
    for (const auto number : numbers) elements.push_back(BytesOf(number).substr(0, width));
  };
  switch (tensor.dtype()) {
    case v1::DATA_TYPE_STRING: return {tensor.string_val().begin(), tensor.string_val().end()};
    case v1::DATA_TYPE_FLOAT16: add(tensor.half_val()); break;
    case v1::DATA_TYPE_FLOAT32: add(tensor.float_val()); break;
    case v1::DATA_TYPE_FLOAT64: add(tensor.double_val()); break;
    case v1::DATA_TYPE_INT64: add(tensor.int64_val()); break;
    case v1::DATA_TYPE_UINT32: add(tensor.uint32_val()); break;
    case v1::DATA_TYPE_UINT64: add(tensor.uint64_val()); break;
    default: add(tensor.int_val());
  }
  return elements;
}

Fault ConvertTensors(const Reading& column, const v1::BytesList& list, Elements& out) {
  constexpr char kDTypeTag = 8;
  for (const std::string& bytes : list.value()) {
    if (bytes.find(kDTypeTag) == std::string::npos) return v1::REASON_DTYPE;
    v1::Tensor tensor;
    if (!tensor.ParseFromString(bytes)) throw Undecided();
    tensor.DiscardUnknownFields();
    if (tensor.SerializeAsString() != bytes || tensor.tensor_shape().dim_size() > 8)
      throw Undecided();
    const bool is_string = column.dtype == v1::DATA_TYPE_STRING;
    const std::string& content = tensor.tensor_content();
    if (tensor.dtype() != column.dtype ||
        (!content.empty() && (is_string || content.size() % column.width != 0)))
      return v1::REASON_DTYPE;
    Numbers shape;
    double count = 1;
    for (const auto& dim : tensor.tensor_shape().dim())
      count *= static_cast<double>(shape.emplace_back(dim.size()));
    const Elements elements = ElementsOf(tensor, column.width);
    // Fewer typed values than elements are a constant, which the tests of decoding cover.
    if (content.empty() && static_cast<double>(elements.size()) < count) throw Undecided();
    if (static_cast<double>(elements.size()) != count ||
        std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; }))
      return v1::REASON_DTYPE;
    // Several tensors are slices of an exact feature. Any other takes blocks, or rows of blocks.
    if (column.exact && list.value_size() > 1) shape.insert(shape.begin(), list.value_size());
    if (!column.exact && shape.size() > column.block.size()) shape.erase(shape.begin());
    if (shape != column.block) return v1::REASON_SHAPE;
    out.insert(out.end(), elements.begin(), elements.end());
  }
  return std::nullopt;
}

Fault ConvertList(const Reading& column, const v1::Feature& list, Elements& out) {
  const auto kind = list.kind_case();
  const bool also_float = column.decode == "int64" && column.dtype == v1::DATA_TYPE_FLOAT32;
  if (kind != column.kind && !(also_float && kind == v1::Feature::kFloatList)) {
    return v1::REASON_DTYPE;
  }
  for (const float& value : list.float_list().value()) out.push_back(BytesOf(value));
  for (const int64_t value : list.int64_list().value()) {
    if (column.dtype == v1::DATA_TYPE_INT64) {
      if (column.decode == "int64" && !std::in_range<int32_t>(value)) return v1::REASON_OVERFLOW;
      out.push_back(BytesOf(value));
    } else if (column.dtype == v1::DATA_TYPE_FLOAT32) {
      out.push_back(BytesOf(static_cast<float>(value)));
    } else if (std::in_range<int32_t>(value)) {
      out.push_back(BytesOf(static_cast<int32_t>(value)));
    } else {
      return v1::REASON_OVERFLOW;
    }
  }
  if (column.decode == "tensor") return ConvertTensors(column, list.bytes_list(), out);
  for (std::string value : list.bytes_list().value()) {
    if (column.decode != "raw") {
      out.push_back(std::move(value));
      continue;
    }
    if (column.fixed_length > 0) value.resize(column.fixed_length);
    if (value.size() % column.width != 0) {
      return v1::REASON_SHAPE;
    }
    for (size_t at = 0; at < value.size(); at += column.width) {
      std::string& element = out.emplace_back(value.substr(at, column.width));
      if (column.big_endian) std::reverse(element.begin(), element.end());
    }
  }
  return std::nullopt;
}

// Reads one record's, step's or item's list. A missing one has no elements.
Fault ReadUnit(const Reading& column, const v1::Feature& list, bool is_step, Elements& out,
               FeatureCounts& counts) {
  const bool no_values = list.bytes_list().value().empty() && list.float_list().value().empty() &&
                         list.int64_list().value().empty();
  bool missing =
      list.kind_case() == v1::Feature::KIND_NOT_SET || (column.empty_as_missing && no_values);
  if (!missing) {
    if (auto fault = ConvertList(column, list, out)) return fault;
    missing = column.empty_as_missing && out.empty();
    const auto is_known = [&](const std::string& word) {
      return column.words.contains(word) || word == column.mask;
    };
    if (column.refuses_unknown_words && !std::ranges::all_of(out, is_known))
      return v1::REASON_OVERFLOW;
  }
  if (!is_step) {
    counts.missing += missing ? 1 : 0;
    counts.empty += !missing && out.empty() ? 1 : 0;
  }
  if (missing && column.required) {
    return is_step ? v1::REASON_SHAPE : v1::REASON_MISSING;
  }
  if (!missing && column.exact && out.size() != column.count) {
    return v1::REASON_SHAPE;
  }
  return std::nullopt;
}

Fault ReadUnits(const FeatureRules& feature, const Reading& column, const RecordParts& record,
                std::vector<Elements>& units, FeatureCounts& counts) {
  std::vector<const v1::Feature*> lists;
  if (feature.section == v1::SECTION_FEATURES) {
    lists.push_back(&Lookup(*record.outer, column.key));
  } else if (feature.section == v1::SECTION_ITEM_FEATURES) {
    for (const v1::Features* item : record.items) lists.push_back(&Lookup(*item, column.key));
  } else {
    const auto it = record.lists->feature_list().find(std::string(column.key));
    const bool absent = it == record.lists->feature_list().end();
    if (!absent) {
      for (const v1::Feature& step : it->second.feature()) lists.push_back(&step);
    }
    const bool missing = absent || (column.empty_as_missing && lists.empty());
    counts.missing += missing ? 1 : 0;
    counts.empty += !missing && lists.empty() ? 1 : 0;
    if (missing && feature.spec->has_padded() && !feature.spec->padded().allow_missing())
      return v1::REASON_MISSING;
  }
  for (const v1::Feature* list : lists) {
    auto fault = ReadUnit(column, *list, feature.section == v1::SECTION_FEATURE_LISTS,
                          units.emplace_back(), counts);
    if (!fault) continue;
    return fault;
  }
  return std::nullopt;
}

void CountValue(const FeatureRules& feature, const std::string& element, RecordTally& tally) {
  const v1::FeatureSpec& spec = *feature.spec;
  const DType dtype = feature.readings[0].dtype;
  ++tally.counts.values;
  if (feature.IsUnknown(element)) ++tally.counts.out_of_vocabulary;
  if (dtype == v1::DATA_TYPE_STRING) return;
  VisitNumeric(dtype, [&]<typename T>(T) {
    const auto value = static_cast<double>(NumberIn<T>(element.data()));
    const auto bound = [&](double given) {
      return IsFloating(dtype) ? static_cast<double>(static_cast<T>(given)) : given;
    };
    tally.counts.nan += std::isnan(value) ? 1 : 0;
    tally.counts.infinite += std::isinf(value) ? 1 : 0;
    const v1::Range& range = spec.range();
    if ((range.has_min() && value < bound(range.min())) ||
        (range.has_max() && value > bound(range.max()))) {
      ++tally.counts.out_of_range;
    }
    if (std::isfinite(value))
      tally.moments += {.count = 1, .sum = value, .sum_of_squares = value * value};
  });
}

// The row splits that a partition's numbers stand for, not yet checked. Empty if
// they stand for none.
Numbers SplitsOf(const v1::Partition& partition, Numbers numbers, int64_t count, size_t max_rows) {
  Numbers splits = {0};
  switch (partition.kind_case()) {
    case v1::Partition::kRowSplits: return numbers.empty() ? splits : numbers;
    case v1::Partition::kRowLimits:
      splits.insert(splits.end(), numbers.begin(), numbers.end());
      return splits;
    case v1::Partition::kRowStarts: numbers.push_back(count); return numbers;
    case v1::Partition::kRowLengths:
      for (const int64_t length : numbers)
        splits.push_back(splits.back() + std::clamp<int64_t>(length, -1, count + 1));
      return splits;
    case v1::Partition::kValueRowids:
      if (numbers.empty()) return splits;
      if (!std::is_sorted(numbers.begin(), numbers.end()) || numbers[0] < 0 ||
          static_cast<size_t>(numbers.back()) >= max_rows) {
        return {};
      }
      for (int64_t row = 0; row <= numbers.back(); ++row) {
        splits.push_back(std::upper_bound(numbers.begin(), numbers.end(), row) - numbers.begin());
      }
      return splits;
    default:
      while (splits.back() < count)
        splits.push_back(splits.back() + partition.uniform_row_length());
      return splits;
  }
}

Fault ApplyPartitions(const FeatureRules& feature, std::vector<Numbers> keys, size_t max_rows,
                      std::vector<Node>& rows) {
  for (size_t level = feature.partition_levels; level > 0; --level) {
    const v1::Partition& partition = feature.spec->ragged().partitions(static_cast<int>(level - 1));
    const v1::Reason fault = v1::REASON_PARTITION;
    Numbers numbers;
    if (!partition.has_uniform_row_length()) {
      numbers = std::move(keys.back());
      keys.pop_back();
    }
    const Numbers splits = SplitsOf(partition, std::move(numbers), std::ssize(rows), max_rows);
    if (splits.empty() || splits[0] != 0 || splits.back() != std::ssize(rows) ||
        !std::is_sorted(splits.begin(), splits.end())) {
      return fault;
    }
    std::vector<Node> parents(splits.size() - 1);
    for (size_t i = 0; i < parents.size(); ++i) {
      std::move(rows.begin() + splits[i], rows.begin() + splits[i + 1],
                std::back_inserter(parents[i].children));
    }
    rows = std::move(parents);
  }
  return std::nullopt;
}

Fault ApplyIndices(const FeatureRules& feature, const std::vector<Numbers>& keys,
                   std::vector<Node>& leaves) {
  const v1::Sparse& sparse = feature.spec->sparse();
  for (size_t dim = 0; dim < keys.size(); ++dim) {
    const v1::Reason fault = v1::REASON_INDEX;
    if (keys[dim].size() != leaves.size()) return fault;
    const int64_t size = sparse.size(static_cast<int>(dim));
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (keys[dim][i] < 0 || (size != -1 && keys[dim][i] >= size)) return fault;
      leaves[i].indices.push_back(keys[dim][i]);
    }
  }
  if (!sparse.already_sorted()) {
    std::stable_sort(leaves.begin(), leaves.end(),
                     [](const Node& a, const Node& b) { return a.indices < b.indices; });
  }
  return std::nullopt;
}

Fault BuildUnit(const FeatureRules& feature, bool exact, Elements values, std::vector<Numbers> keys,
                size_t max_rows, Node& node) {
  if (exact) {
    node.elements = std::move(values);
    return std::nullopt;
  }
  if (values.size() % feature.inner_size != 0) {
    return v1::REASON_SHAPE;
  }
  node.children.resize(values.size() / feature.inner_size);
  for (size_t i = 0; i < values.size(); ++i)
    node.children[i / feature.inner_size].elements.push_back(std::move(values[i]));
  return feature.spec->has_sparse()
             ? ApplyIndices(feature, keys, node.children)
             : ApplyPartitions(feature, std::move(keys), max_rows, node.children);
}

}  // namespace

Fault BuildTree(const FeatureRules& feature, const RecordParts& record, size_t max_rows, Node& tree,
                RecordTally& tally) {
  const std::vector<Reading>& columns = feature.readings;
  std::vector<std::vector<Elements>> units(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    FeatureCounts unused;
    if (auto fault =
            ReadUnits(feature, columns[i], record, units[i], i == 0 ? tally.counts : unused)) {
      return fault;
    }
    for (const Elements& unit : units[i])
      tally.values_read += columns[i].tallied ? static_cast<uint32_t>(unit.size()) : 0;
  }
  for (const Elements& unit : units[0]) {
    for (const std::string& element : unit) CountValue(feature, element, tally);
  }
  for (size_t i = 1; i < columns.size(); ++i) {
    if (units[i].size() == units[0].size()) continue;
    return v1::REASON_PARTITION;
  }

  const bool nested = feature.section != v1::SECTION_FEATURES;
  for (size_t unit = 0; unit < units[0].size(); ++unit) {
    std::vector<Numbers> keys;
    for (size_t i = 1; i < columns.size(); ++i) keys.push_back(NumbersOf(units[i][unit]));
    Node& node = nested ? tree.children.emplace_back() : tree;
    if (auto fault = BuildUnit(feature, columns[0].exact, std::move(units[0][unit]),
                               std::move(keys), max_rows, node)) {
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace exparse::testing

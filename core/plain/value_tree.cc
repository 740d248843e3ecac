#include "core/plain/value_tree.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <new>
#include <numeric>
#include <utility>
#include "core/decode/staging.h"
#include "core/serialized_tensor.h"

namespace exparse::plain {
namespace {

using Elements = std::vector<std::string>;
using Numbers = std::vector<int64_t>;

template <typename T>
std::string BytesOf(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

Numbers NumbersOf(const Elements& elements) {
  Numbers numbers;
  for (const std::string& element : elements)
    numbers.push_back(wire::Load<int64_t>(element.data()));
  return numbers;
}

const v1::Feature& Lookup(const v1::Features& features, std::string_view key) {
  const auto it = features.feature().find(std::string(key));
  return it == features.feature().end() ? v1::Feature::default_instance() : it->second;
}

std::optional<Fault> ConvertTensors(const Program& program, const Program::Column& column,
                                    const v1::BytesList& list, Elements& out) {
  Allowance unlimited;
  Meter meter(unlimited);
  for (size_t index = 0; const std::string& value : list.value()) {
    const std::optional<SerializedTensor> tensor = SerializedTensor::Read(value, meter);
    if (auto fault =
            CheckTensor(program, column, tensor, index++, static_cast<size_t>(list.value_size())))
      return fault;
    Buffer elements;
    if (!tensor || !tensor->AppendTo(elements, meter)) throw std::bad_alloc();
    for (size_t at = 0; at < elements.size(); at += column.width) {
      const std::string_view element = elements.view().substr(at, column.width);
      out.emplace_back(
          column.dtype == v1::DATA_TYPE_STRING
              ? std::string_view(AsStrings(element)[0].data, AsStrings(element)[0].size)
              : element);
    }
  }
  return std::nullopt;
}

std::optional<Fault> ConvertList(const Program& program, const Program::Column& column,
                                 const v1::Feature& list, Elements& out) {
  const auto kind = static_cast<ListKind>(list.kind_case());
  const bool also_float =
      column.decode == Program::Decode::kFromInt64 && column.dtype == v1::DATA_TYPE_FLOAT32;
  if (kind != column.kind && !(also_float && kind == ListKind::kFloat)) {
    return Fault{.reason = v1::REASON_DTYPE, .found_kind = kind};
  }
  for (const float& value : list.float_list().value()) out.push_back(BytesOf(value));
  for (const int64_t value : list.int64_list().value()) {
    if (column.dtype == v1::DATA_TYPE_INT64) {
      out.push_back(BytesOf(value));
    } else if (column.dtype == v1::DATA_TYPE_FLOAT32) {
      out.push_back(BytesOf(static_cast<float>(value)));
    } else if (std::in_range<int32_t>(value)) {
      out.push_back(BytesOf(static_cast<int32_t>(value)));
    } else {
      return Fault{.reason = v1::REASON_OVERFLOW};
    }
  }
  if (column.decode == Program::Decode::kTensor)
    return ConvertTensors(program, column, list.bytes_list(), out);
  for (std::string value : list.bytes_list().value()) {
    if (column.decode != Program::Decode::kRaw) {
      out.push_back(std::move(value));
      continue;
    }
    if (column.fixed_length > 0) value.resize(column.fixed_length);
    if (value.size() % column.width != 0) {
      return Fault{.reason = v1::REASON_SHAPE,
                   .found_kind = kind,
                   .found = value.size(),
                   .expected = column.width};
    }
    for (size_t at = 0; at < value.size(); at += column.width) {
      std::string& element = out.emplace_back(value.substr(at, column.width));
      if (column.big_endian) std::reverse(element.begin(), element.end());
    }
  }
  return std::nullopt;
}

// Reads one record's, step's or item's list. A missing one has no elements.
std::optional<Fault> ReadUnit(const Program& program, const Program::Column& column,
                              const v1::Feature& list, bool is_step, Elements& out,
                              FeatureCounts& counts) {
  const bool no_values = list.bytes_list().value().empty() && list.float_list().value().empty() &&
                         list.int64_list().value().empty();
  bool missing =
      list.kind_case() == v1::Feature::KIND_NOT_SET || (column.empty_as_missing && no_values);
  if (!missing) {
    if (auto fault = ConvertList(program, column, list, out)) return fault;
    missing = column.empty_as_missing && out.empty();
  }
  if (!is_step) {
    counts.missing += missing ? 1 : 0;
    counts.empty += !missing && out.empty() ? 1 : 0;
  }
  if (missing && column.required) {
    return Fault{.reason = is_step ? v1::REASON_SHAPE : v1::REASON_MISSING,
                 .expected = column.count};
  }
  if (!missing && column.exact && out.size() != column.count) {
    return Fault{.reason = v1::REASON_SHAPE, .found = out.size(), .expected = column.count};
  }
  return std::nullopt;
}

std::optional<Fault> ReadUnits(const Program& program, const Program::Feature& feature,
                               const Program::Column& column, const RecordParts& record,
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
      return Fault{.reason = v1::REASON_MISSING};
  }
  for (const v1::Feature* list : lists) {
    auto fault = ReadUnit(program, column, *list, feature.section == v1::SECTION_FEATURE_LISTS,
                          units.emplace_back(), counts);
    if (!fault) continue;
    if (feature.section != v1::SECTION_FEATURES) fault->step = units.size() - 1;
    return fault;
  }
  return std::nullopt;
}

void CountValue(const v1::FeatureSpec& spec, const Program::Column& column,
                const std::string& element, Tally& tally) {
  const DType dtype = column.dtype;
  ++tally.counts.values;
  if (column.ids != nullptr && column.ids->IsUnknown(element)) ++tally.counts.out_of_vocabulary;
  if (dtype == v1::DATA_TYPE_STRING) return;
  VisitNumeric(dtype, [&]<typename T>(T) {
    const auto value = static_cast<double>(wire::Load<T>(element.data()));
    const auto bound = [&](double given) {
      return IsFloating(dtype) ? static_cast<double>(static_cast<T>(given)) : given;
    };
    tally.counts.nan += std::isnan(value) ? 1 : 0;
    tally.counts.infinite += std::isinf(value) ? 1 : 0;
    const v1::Range& range = spec.range();
    if ((range.has_min() && value < bound(range.min())) ||
        (range.has_max() && value > bound(range.max()))) {
      ++tally.moments.out_of_range;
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

std::optional<Fault> ApplyPartitions(const Program::Feature& feature, std::vector<Numbers> keys,
                                     size_t max_rows, std::vector<Node>& rows) {
  for (size_t level = feature.partition_levels; level > 0; --level) {
    const v1::Partition& partition = feature.spec->ragged().partitions(static_cast<int>(level - 1));
    Fault fault{.reason = v1::REASON_PARTITION,
                .expected = rows.size(),
                .damage = {"a partition of that count"}};
    Numbers numbers;
    if (!partition.has_uniform_row_length()) {
      fault.column = feature.first_column + keys.size();
      numbers = std::move(keys.back());
      keys.pop_back();
    }
    fault.found = numbers.size();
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

std::optional<Fault> ApplyIndices(const Program::Feature& feature, const std::vector<Numbers>& keys,
                                  std::vector<Node>& leaves) {
  const v1::Sparse& sparse = feature.spec->sparse();
  for (size_t dim = 0; dim < keys.size(); ++dim) {
    const Fault fault{.reason = v1::REASON_INDEX,
                      .column = feature.first_column + 1 + dim,
                      .found = keys[dim].size(),
                      .expected = leaves.size(),
                      .damage = {"one index for each, within the feature's size"}};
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

std::optional<Fault> BuildUnit(const Program::Feature& feature, bool exact, Elements values,
                               std::vector<Numbers> keys, size_t max_rows, Node& node) {
  if (exact) {
    node.elements = std::move(values);
    return std::nullopt;
  }
  if (values.size() % feature.inner_size != 0) {
    return Fault{
        .reason = v1::REASON_SHAPE, .found = values.size(), .expected = feature.inner_size};
  }
  node.children.resize(values.size() / feature.inner_size);
  for (size_t i = 0; i < values.size(); ++i)
    node.children[i / feature.inner_size].elements.push_back(std::move(values[i]));
  return feature.spec->has_sparse()
             ? ApplyIndices(feature, keys, node.children)
             : ApplyPartitions(feature, std::move(keys), max_rows, node.children);
}

}  // namespace

std::optional<Fault> BuildTree(const Program& program, const Program::Feature& feature,
                               const RecordParts& record, size_t max_rows, Node& tree,
                               Tally& tally) {
  const auto columns = program.columns().subspan(feature.first_column, feature.column_count);
  std::vector<std::vector<Elements>> units(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    FeatureCounts unused;
    if (auto fault = ReadUnits(program, feature, columns[i], record, units[i],
                               i == 0 ? tally.counts : unused)) {
      fault->column = feature.first_column + i;
      return fault;
    }
    for (const Elements& unit : units[i])
      tally.values_read += columns[i].tallied ? static_cast<uint32_t>(unit.size()) : 0;
  }
  for (const Elements& unit : units[0]) {
    for (const std::string& element : unit) CountValue(*feature.spec, columns[0], element, tally);
  }
  for (size_t i = 1; i < columns.size(); ++i) {
    if (units[i].size() == units[0].size()) continue;
    return Fault{.reason = v1::REASON_PARTITION,
                 .column = feature.first_column + i,
                 .found = units[i].size(),
                 .expected = units[0].size()};
  }

  const bool nested = feature.section != v1::SECTION_FEATURES;
  for (size_t unit = 0; unit < units[0].size(); ++unit) {
    std::vector<Numbers> keys;
    for (size_t i = 1; i < columns.size(); ++i) keys.push_back(NumbersOf(units[i][unit]));
    Node& node = nested ? tree.children.emplace_back() : tree;
    if (auto fault = BuildUnit(feature, columns[0].exact, std::move(units[0][unit]),
                               std::move(keys), max_rows, node)) {
      if (!fault->column) fault->column = feature.first_column;
      if (nested) fault->step = unit;
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace exparse::plain

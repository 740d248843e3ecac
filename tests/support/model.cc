#include "tests/support/model.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/write/arena.h"
#include "tests/support/derived_trees.h"
#include "tests/support/value_tree.h"

namespace exparse::testing {
namespace {

using Shape = std::vector<int64_t>;

// The nodes at each depth of a tree, down to its leaves at `depth`.
std::vector<std::vector<const Node*>> Layers(const Node& root, size_t depth) {
  std::vector<std::vector<const Node*>> layers(depth + 1);
  layers[0] = {&root};
  for (size_t i = 0; i < depth; ++i) {
    for (const Node* node : layers[i]) {
      for (const Node& child : node->children) layers[i + 1].push_back(&child);
    }
  }
  return layers;
}

Shape Lengths(const std::vector<const Node*>& nodes) {
  Shape lengths;
  for (const Node* node : nodes) lengths.push_back(std::ssize(node->children));
  return lengths;
}

absl::Status TooLarge(size_t max_bytes) {
  return LimitError("max_output_bytes", "the size of this batch's tensors", max_bytes);
}

// Collects tensors element by element, then moves them into a Result.
class Builder {
 public:
  Builder(const Plan& plan, size_t max_bytes) : plan_(plan), max_bytes_(max_bytes) {}

  // `root` has one level for the batch, unless `single`, above the feature's own.
  void AddFeature(const FeatureRules& feature, size_t tensor, const Node& root,
                  const ParseOptions& options) {
    const bool single = options.single;
    const size_t depth = feature.levels + (single ? 0 : 1);
    const auto layers = Layers(root, depth);
    Shape longest;
    for (size_t i = 0; i < depth; ++i) {
      longest.push_back(0);
      for (const int64_t length : Lengths(layers[i])) longest[i] = std::max(longest[i], length);
    }

    if (feature.spec->has_length())
      longest[LengthDepth(feature) + (single ? 0 : 1)] = feature.spec->length();

    Shape shape = feature.dense ? longest : Shape{std::ssize(layers[depth])};
    shape.insert(shape.end(), feature.inner_shape.begin(), feature.inner_shape.end());
    Start(tensor++, shape);
    if (feature.dense) {
      if (feature.inner_size > 0) AddPadded(feature, root, longest);
      if (feature.section == v1::SECTION_FEATURE_LISTS)
        AddLengths(tensor, Lengths(layers[depth - feature.levels]), single);
      return;
    }
    for (const Node* leaf : layers[depth]) AddLeaf(feature, *leaf);

    if (feature.spec->has_ragged()) {
      if (single) ++tensor;
      for (size_t i = 1; i < depth; ++i) AddSplits(tensor++, layers[i]);
      return;
    }
    if (feature.spec->has_sparse()) longest.pop_back();
    longest.insert(longest.end(), feature.spec->sparse().size().begin(),
                   feature.spec->sparse().size().end());
    const bool is_smaller = layers[1].size() + 1 <= 2 * layers[depth].size();
    if (options.compact_indices && (is_smaller || !options.smallest_indices) && !single &&
        feature.spec->has_var_len() && feature.section == v1::SECTION_FEATURES) {
      AddSplits(tensor++, layers[1]);
    } else {
      Shape indices;
      CollectIndices(root, depth, {}, indices);
      AddIntegers(tensor++, {std::ssize(layers[depth]), std::ssize(longest)}, indices);
    }
    AddIntegers(tensor, {std::ssize(longest)}, longest);
  }

  void AddLengths(size_t tensor, const Shape& lengths, bool single) {
    AddIntegers(tensor, single ? Shape{} : Shape{std::ssize(lengths)}, lengths);
  }

  absl::Status Finish(Result& result) const {
    Allowance unlimited;
    Arena arena(result.storage[1]);
    if (bytes_ > max_bytes_ || !arena.Reserve(bytes_, 2 * tensors_.size(), unlimited)) {
      return TooLarge(max_bytes_);
    }
    const auto store = [&](const void* data, size_t size) {
      char* place = arena.Take(size);
      std::copy_n(static_cast<const char*>(data), size, place);
      return place;
    };
    size_t dims = 0;
    for (const Pending& pending : tensors_) dims += pending.shape.size();
    result.dims.reserve(dims);
    for (const Pending& pending : tensors_) {
      Tensor& tensor = result.tensors.emplace_back();
      tensor.info = pending.info;
      tensor.shape = {result.dims.data() + result.dims.size(), pending.shape.size()};
      result.dims.insert(result.dims.end(), pending.shape.begin(), pending.shape.end());
      tensor.content = {store(pending.content.data(), pending.content.size()),
                        pending.content.size()};
      if (pending.offsets.empty()) continue;
      tensor.string_offsets = reinterpret_cast<const int32_t*>(
          store(pending.offsets.data(), pending.offsets.size() * sizeof(int32_t)));
    }
    arena.Finish();
    return absl::OkStatus();
  }

 private:
  struct Pending {
    const TensorInfo* info;
    Shape shape;
    std::string content;
    std::vector<int32_t> offsets;
  };

  bool full() const { return bytes_ > max_bytes_; }

  void Start(size_t tensor, const Shape& shape) {
    Pending& pending = tensors_.emplace_back(Pending{&plan_.tensors()[tensor], shape, {}, {}});
    if (pending.info->dtype == v1::DATA_TYPE_STRING) AddOffset();
  }

  void AddOffset() {
    tensors_.back().offsets.push_back(static_cast<int32_t>(tensors_.back().content.size()));
    bytes_ += sizeof(int32_t);
  }

  void AddElement(std::string_view element) {
    if (full()) return;
    tensors_.back().content += element;
    bytes_ += element.size();
    if (!tensors_.back().offsets.empty()) AddOffset();
  }

  void AddIntegers(size_t tensor, const Shape& shape, const Shape& values) {
    Start(tensor, shape);
    const size_t width = SizeOf(tensors_.back().info->dtype);  // The low bytes come first.
    for (const int64_t& value : values) AddElement({reinterpret_cast<const char*>(&value), width});
  }

  void AddSplits(size_t tensor, const std::vector<const Node*>& rows) {
    Shape splits = {0};
    for (const int64_t length : Lengths(rows)) splits.push_back(splits.back() + length);
    AddIntegers(tensor, {std::ssize(splits)}, splits);
  }

  void AddLeaf(const FeatureRules& feature, const Node& leaf) {
    for (const std::string& element : leaf.elements) AddElement(feature.Output(element));
    for (size_t i = 0; leaf.elements.empty() && i < feature.inner_size && !full(); ++i)
      AddElement(feature.Output(feature.fill[i % feature.fill.size()]));
  }

  void AddPadded(const FeatureRules& feature, const Node& node, absl::Span<const int64_t> longest) {
    if (longest.empty()) return AddLeaf(feature, node);
    const Node padding;
    for (size_t i = 0; std::cmp_less(i, longest[0]) && !full(); ++i) {
      AddPadded(feature, i < node.children.size() ? node.children[i] : padding, longest.subspan(1));
    }
  }

  static void CollectIndices(const Node& node, size_t depth, Shape path, Shape& out) {
    if (depth == 0) {
      if (!node.indices.empty()) path.pop_back();
      out.insert(out.end(), path.begin(), path.end());
      out.insert(out.end(), node.indices.begin(), node.indices.end());
    }
    path.push_back(0);
    for (const Node& child : node.children) {
      CollectIndices(child, depth - 1, path, out);
      ++path.back();
    }
  }

  const Plan& plan_;
  const size_t max_bytes_;
  size_t bytes_ = 0;
  std::vector<Pending> tensors_;
};

// Adds a row to each feature's root, or returns the record's first fault.
std::optional<v1::Error> AddRecord(const std::vector<FeatureRules>& rules,
                                   const RecordParts& record, size_t max_bytes,
                                   std::vector<Node>& roots, Statistics& statistics) {
  std::optional<v1::Error> error;
  std::vector<RecordTally> tallies(roots.size());
  for (size_t i = 0; i < roots.size(); ++i) {
    Node& tree = roots[i].children.emplace_back();
    if (rules[i].spec->has_cross()) continue;
    const Fault fault = BuildTree(rules[i], record, MaxRowsFromRowIds(max_bytes), tree, tallies[i]);
    CutTree(rules[i], tree);
    if (!fault || error) continue;
    error.emplace().set_reason(*fault);
    error->set_feature(rules[i].output_name);
  }
  uint32_t values = 0;
  for (size_t i = 0; !error && i < roots.size(); ++i) {
    values += tallies[i].values_read;
    statistics.features[i] += tallies[i].counts;
    if (!statistics.moments.empty()) statistics.moments[i] += tallies[i].moments;
  }
  statistics.items += !error ? record.items.size() : 0;
  size_t keys = record.outer->feature().size() + record.lists->feature_list().size();
  for (const v1::Features* item : record.items) keys += item->feature().size();
  statistics.features_per_record.push_back(!error ? static_cast<uint32_t>(keys) : 0);
  statistics.values_per_record.push_back(values);
  if (error) {
    for (Node& root : roots) root.children.back() = {};
  }
  return error;
}

// Makes the newest row of each cross. Returns false if one is too large for the output.
bool AddCrosses(absl::Span<const FeatureRules> rules, bool is_counted, size_t max_bytes,
                std::vector<Node>& roots, Statistics& statistics) {
  for (size_t i = 0; i < rules.size(); ++i) {
    const auto count = static_cast<size_t>(rules[i].spec->cross().inputs_size());
    if (count == 0) continue;
    std::vector<const Node*> trees;
    for (size_t input = i - count; input < i; ++input)
      trees.push_back(&roots[input].children.back());
    size_t ids = statistics.features[i].values;
    if (!CrossTrees(rules[i], rules.subspan(i - count, count), trees, max_bytes / sizeof(int64_t),
                    ids, roots[i].children.back()))
      return false;
    CutTree(rules[i], roots[i].children.back());
    if (is_counted) statistics.features[i].values = ids;
  }
  return true;
}

absl::Status Convert(const Plan& plan, absl::Span<const RecordParts> records,
                     const ParseOptions& options, Result& result) {
  const v1::Config config = plan.config();
  const std::vector<FeatureRules> rules = RulesOf(config);
  const size_t max_bytes = std::min(options.max_output_bytes, kMaxOutputBytes);
  std::vector<Node> roots(rules.size());
  result.statistics.features.resize(roots.size());
  result.statistics.moments.resize(plan.value_statistics() ? roots.size() : 0);
  Shape list_sizes;
  bool fits = true;
  for (size_t index = 0; index < records.size(); ++index) {
    std::optional<v1::Error> error =
        AddRecord(rules, records[index], max_bytes, roots, result.statistics);
    fits = fits && AddCrosses(rules, !error, max_bytes, roots, result.statistics);
    list_sizes.push_back(error ? 0 : std::ssize(records[index].items));
    result.valid.push_back(error ? 0 : 1);
    if (!error) continue;
    error->set_record_index(static_cast<int64_t>(index));
    result.refusals.errors.push_back(*error);
  }

  if (!fits) return TooLarge(max_bytes);
  Builder builder(plan, max_bytes);
  for (size_t i = 0; i < roots.size(); ++i) {
    if (rules[i].is_crossed) continue;
    builder.AddFeature(rules[i], plan.features()[i].first_tensor,
                       options.single ? roots[i].children[0] : roots[i], options);
  }
  if (plan.kind() == RecordKind::kExampleList)
    builder.AddLengths(plan.tensors().size() - 1, list_sizes, options.single);
  return builder.Finish(result);
}

}  // namespace

std::optional<absl::Status> ParseByModel(const Plan& plan, absl::Span<const RecordParts> records,
                                         const ParseOptions& options, Result& result) {
  try {
    return Convert(plan, records, options, result);
  } catch (const Undecided&) {
    return std::nullopt;
  }
}

}  // namespace exparse::testing

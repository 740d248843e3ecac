#include "tests/support/derived_trees.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace exparse::testing {
namespace {

void CutAt(size_t depth, const v1::FeatureSpec& spec, Node& node) {
  std::vector<Node>& steps = node.children;
  if (depth > 0) {
    for (Node& child : steps) CutAt(depth - 1, spec, child);
    return;
  }
  const int64_t excess = std::max<int64_t>(std::ssize(steps) - spec.length(), 0);
  const auto first = spec.keep() == "last" ? steps.begin() : steps.end() - excess;
  steps.erase(first, first + excess);
}

// What the input's own tensor would hold for one record, item or step. Padding comes last.
class UnitValues {
 public:
  UnitValues(const FeatureRules& input, const Node& unit) : input_(input), read_(unit.elements) {
    for (const Node& leaf : unit.children)
      read_.insert(read_.end(), leaf.elements.begin(), leaf.elements.end());
  }

  size_t size() const {
    if (!input_.dense) return read_.size();
    return input_.inner_size *
           (input_.readings[0].exact ? 1 : static_cast<size_t>(input_.spec->length()));
  }
  uint64_t operator[](size_t i) const {
    return input_.Crossed(i < read_.size() ? read_[i] : input_.fill[i % input_.fill.size()]);
  }

 private:
  const FeatureRules& input_;
  std::vector<std::string> read_;
};

bool CrossUnit(const FeatureRules& cross, const std::vector<UnitValues>& inputs, size_t max_ids,
               size_t& ids, Node& unit) {
  double count = 1;
  for (const UnitValues& input : inputs) count *= static_cast<double>(input.size());
  if (!cross.dense && static_cast<double>(ids) + count > static_cast<double>(max_ids)) return false;
  for (size_t combination = 0; combination < static_cast<size_t>(count); ++combination, ++ids) {
    std::vector<uint64_t> values(inputs.size());
    for (size_t i = inputs.size(), rest = combination; i-- > 0; rest /= inputs[i].size())
      values[i] = inputs[i][rest % inputs[i].size()];
    (cross.dense ? unit : unit.children.emplace_back()).elements = {
        CrossId(values, cross.spec->hash_buckets())};
  }
  return true;
}

}  // namespace

size_t LengthDepth(const FeatureRules& feature) {
  return feature.section == v1::SECTION_ITEM_FEATURES && feature.spec->has_padded() ? 1 : 0;
}

void CutTree(const FeatureRules& feature, Node& tree) {
  if (feature.spec->has_length()) CutAt(LengthDepth(feature), *feature.spec, tree);
}

bool CrossTrees(const FeatureRules& cross, absl::Span<const FeatureRules> inputs,
                absl::Span<const Node* const> trees, size_t max_ids, size_t& ids, Node& tree) {
  const bool nested = cross.section != v1::SECTION_FEATURES;
  size_t units = nested ? 0 : 1;
  for (const Node* input : trees) units = nested ? std::max(units, input->children.size()) : 1;
  const Node absent;
  for (size_t unit = 0; unit < units; ++unit) {
    std::vector<UnitValues> values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<Node>& steps = trees[i]->children;
      values.emplace_back(inputs[i], !nested               ? *trees[i]
                                     : unit < steps.size() ? steps[unit]
                                                           : absent);
    }
    if (!CrossUnit(cross, values, max_ids, ids, nested ? tree.children.emplace_back() : tree))
      return false;
  }
  return true;
}

}  // namespace exparse::testing

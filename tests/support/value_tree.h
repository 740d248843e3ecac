// One feature of one deserialized record, as nested lists.

#ifndef EXPARSE_TESTS_SUPPORT_VALUE_TREE_H_
#define EXPARSE_TESTS_SUPPORT_VALUE_TREE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/record_parts.h"
#include "core/result.h"
#include "tests/support/model_rules.h"

namespace exparse::testing {

// A tree has one level of `children` for each of FeatureRules::levels.
struct Node {
  std::vector<Node> children;
  // In a leaf: `inner_size` elements, each a string or the bytes of a number.
  // None stands for the feature's fill, which saves copying defaults.
  std::vector<std::string> elements;
  // In a leaf of a sparse feature: its indices.
  std::vector<int64_t> indices;
};

// What one record adds to the statistics through one feature.
struct RecordTally {
  uint32_t values_read = 0;
  FeatureCounts counts;
  FeatureMoments moments;
};

// Why a record is refused, if it is.
using Fault = std::optional<v1::Reason>;

// Thrown for bytes that may be a serialized tensor, but that no serializer writes. What is accepted
// of those is the parser's own choice.
struct Undecided {};

// Builds the tree of `feature`, and fills its tally. After a fault, neither is of use.
Fault BuildTree(const FeatureRules& feature, const RecordParts& record, size_t max_rows, Node& tree,
                RecordTally& tally);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_VALUE_TREE_H_

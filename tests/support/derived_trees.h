// The trees that the model makes of other trees: those cut to a length, and crosses.

#ifndef EXPARSE_TESTS_SUPPORT_DERIVED_TREES_H_
#define EXPARSE_TESTS_SUPPORT_DERIVED_TREES_H_

#include <cstddef>

#include "absl/types/span.h"
#include "tests/support/value_tree.h"

namespace exparse::testing {

// The depth, in one record's tree, of the nodes whose children the feature's length counts.
size_t LengthDepth(const FeatureRules& feature);

// Drops the steps of one record's tree that are past the feature's length, if it has one.
void CutTree(const FeatureRules& feature, Node& tree);

// One record's tree of `cross`, from those of its inputs. Returns false, and leaves the tree
// unfinished, once `ids` has grown past `max_ids`.
bool CrossTrees(const FeatureRules& cross, absl::Span<const FeatureRules> inputs,
                absl::Span<const Node* const> trees, size_t max_ids, size_t& ids, Node& tree);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_DERIVED_TREES_H_

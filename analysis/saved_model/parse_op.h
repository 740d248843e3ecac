// Reads one of TensorFlow's parse ops as a config.

#ifndef EXPARSE_ANALYSIS_SAVED_MODEL_PARSE_OP_H_
#define EXPARSE_ANALYSIS_SAVED_MODEL_PARSE_OP_H_

#include <string>

#include "absl/status/statusor.h"
#include "analysis/saved_model/graph.h"
#include "exparse/v1/config.pb.h"

namespace exparse::saved_model {

// True of every op that parses records, and of those that ConfigOf can read.
bool IsParseOp(const v1::Node& node);
bool IsReadableParseOp(const v1::Node& node);

// In canonical form. Each feature is named by its key, and gives the op's tensors for it.
absl::StatusOr<exparse::v1::Config> ConfigOf(Graph& graph, const Origin& op);

}  // namespace exparse::saved_model

#endif  // EXPARSE_ANALYSIS_SAVED_MODEL_PARSE_OP_H_

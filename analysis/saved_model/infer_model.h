// The config that a SavedModel parses its input with.

#ifndef EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_
#define EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "exparse/v1/config.pb.h"

namespace exparse::saved_model {

// True of a model's folder, of its graph's file, and of a folder of a model's versions.
bool LooksLikeModel(const std::string& path);

// The config, and what the graph goes on to do that the config does not carry over.
struct ModelReport {
  exparse::v1::Config config;
  std::string signature;
  std::vector<std::string> tags;  // Those of the graph that has the signature.
  bool makes_ids = false;         // It hashes, looks up, bucketizes or crosses what it is given.
  bool parses_more = false;       // It has another parse op, in a loop or fed by other ops.
};

absl::StatusOr<ModelReport> InferConfig(const std::string& path,
                                        const std::optional<std::string>& signature);

}  // namespace exparse::saved_model

#endif  // EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_

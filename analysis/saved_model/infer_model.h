// The config that a SavedModel parses its input with.

#ifndef EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_
#define EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_

#include <optional>
#include <string>

#include <set>
#include "absl/status/statusor.h"
#include "exparse/v1/config.pb.h"

namespace exparse::saved_model {

// True of a model's folder, of its graph's file, and of a folder of a model's versions.
bool LooksLikeModel(const std::string& path);

// The config, and what the graph goes on to do that the config does not carry over.
struct ModelReport {
  exparse::v1::Config config;
  std::string signature;
  std::set<std::string> hashes;  // Each hash op, in words.
  std::set<std::string> assets;  // The names of the files in its folder "assets".
  bool has_tables = false;
};

absl::StatusOr<ModelReport> InferConfig(const std::string& path,
                                        const std::optional<std::string>& signature);

}  // namespace exparse::saved_model

#endif  // EXPARSE_ANALYSIS_SAVED_MODEL_INFER_MODEL_H_

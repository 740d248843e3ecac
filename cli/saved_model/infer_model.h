// The config that a SavedModel parses its input with.

#ifndef EXPARSE_CLI_SAVED_MODEL_INFER_MODEL_H_
#define EXPARSE_CLI_SAVED_MODEL_INFER_MODEL_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "exparse/v1/config.pb.h"

namespace exparse::saved_model {

// True of a model's folder, of its graph's file, and of a folder of a model's versions.
bool LooksLikeModel(const std::string& path);

// Writes to standard error what the config does not carry over.
absl::StatusOr<exparse::v1::Config> InferConfig(const std::string& path,
                                                const std::optional<std::string>& signature);

}  // namespace exparse::saved_model

#endif  // EXPARSE_CLI_SAVED_MODEL_INFER_MODEL_H_

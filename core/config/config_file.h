// Configs as people keep them: JSON or text format, a TFX schema in either of
// those or in binary, or the features.json of TFDS.

#ifndef EXPARSE_CORE_CONFIG_CONFIG_FILE_H_
#define EXPARSE_CORE_CONFIG_CONFIG_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/plan.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Returns the canonical config in `text`, whose content tells its format. Errors
// read "<file>:<line>: <cause>".
absl::StatusOr<v1::Config> ParseConfigText(std::string text, const std::string& file);

// The same for a file, with the words of the vocabulary files that it names. ParseConfigText
// opens no file, and refuses those.
absl::StatusOr<v1::Config> ReadConfigFile(const std::string& path);

absl::StatusOr<std::shared_ptr<const Plan>> CompileConfigFile(const std::string& path);

// JSON with a line for each feature.
std::string ConfigToJson(const v1::Config& config);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_CONFIG_FILE_H_

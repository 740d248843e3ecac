// Derives a config from the features.json of TensorFlow Datasets.

#ifndef EXPARSE_CORE_CONFIG_TFDS_FEATURES_H_
#define EXPARSE_CORE_CONFIG_TFDS_FEATURES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Which features to read. A name stands for all that are nested in it too.
struct FeatureChoice {
  std::optional<std::vector<std::string>> include = {};  // By default, all.
  std::vector<std::string> exclude = {};
};

// Gives nothing if `text` is other JSON, or is not JSON. It fails for a name that is no feature's,
// and for a chosen feature that cannot be read. The result is not yet checked or canonical.
std::optional<absl::StatusOr<v1::Config>> ConfigFromTfds(const std::string& text,
                                                         const FeatureChoice& choice,
                                                         Allowance& allowance);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_TFDS_FEATURES_H_

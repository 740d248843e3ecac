// The steps from a config's bytes to its plan, for a caller that bounds their memory and time.
// Each takes what it allocates from the meter's allowance first, and fails with WhyStopped if it
// is refused or cancelled.

#ifndef EXPARSE_CORE_COMPILE_COMPILER_H_
#define EXPARSE_CORE_COMPILE_COMPILER_H_

#include <cstddef>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include <optional>
#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/config/packed_config.h"
#include "core/config/read_file.h"
#include "core/config/tfds_features.h"
#include "core/plan.h"

namespace exparse {

// What decoding and checking a serialized message will take. Two bytes of one can stand for a
// hundred in memory.
struct DecodedSize {
  size_t bytes = 0;
  size_t features = 0;  // Its top-level messages, and the inputs of a config's crosses.
  bool has_unknown_fields = false;
};

// Allocates nothing. Fails if `serialized` is not protobuf.
absl::StatusOr<DecodedSize> MeasureMessage(std::string_view serialized,
                                           const google::protobuf::Descriptor& type, Meter& meter);

absl::StatusOr<v1::Config> DecodeConfig(std::string_view serialized, const DecodedSize& size,
                                        Meter& meter);

struct CheckedConfig {
  PackedConfig canonical;
  std::string id;
  size_t plan_bytes = 0;   // What Plan::MemoryBytes will be.
  bool for_table = false;  // See Program::for_table.
  // For a table, by section: keys that no feature reads, and that a scan is to know all the same.
  std::map<v1::Section, std::set<std::string, std::less<>>> known_keys = {};
};

absl::StatusOr<CheckedConfig> CheckConfig(v1::Config config, Meter& meter);
// For one that is canonical already. It passes an error on.
absl::StatusOr<CheckedConfig> CheckConfig(absl::StatusOr<PackedConfig> canonical, Meter& meter);

absl::StatusOr<std::shared_ptr<const Plan>> BuildPlan(CheckedConfig config, Meter& meter);

struct ConfigFileOptions {
  // For a TFX schema, leaves out the features that are not in this environment.
  std::optional<std::string> environment = {};
  FileWatcher watcher = {};
  FeatureChoice tfds = {};  // For a features.json.
};

// As their namesakes in config_file.h.
absl::StatusOr<PackedConfig> ReadConfigFile(const std::string& path, Meter& meter,
                                            const ConfigFileOptions& options = {});
absl::StatusOr<PackedConfig> ParseConfigText(std::string text, const std::string& file,
                                             Meter& meter, const ConfigFileOptions& options = {});

}  // namespace exparse

#endif  // EXPARSE_CORE_COMPILE_COMPILER_H_

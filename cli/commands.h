// The subcommands that work on files, apart from their flags.

#ifndef EXPARSE_CLI_COMMANDS_H_
#define EXPARSE_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/record_files.h"
#include "clients/cpp/client.h"
#include "core/config/canonical.h"

namespace exparse {

struct InferOptions {
  RecordFiles files;
  std::optional<RecordKind> kind;
  std::optional<std::string> signature;    // For a SavedModel.
  std::optional<std::string> environment;  // For a TFX schema.
};
absl::Status RunInfer(const InferOptions& options);

struct ShowOptions {
  RecordFiles files;
  std::optional<RecordKind> kind;
  bool full = false;
  bool json = false;
  std::vector<std::string> features;  // If any, no others are shown.
};
absl::Status RunShow(const ShowOptions& options);

struct ParseCommandOptions {
  std::string config;  // A file or, with a target, the name or ID of one of its configs.
  RecordFiles files;
  bool skip_bad_records = false;
  std::string target;  // Empty to parse in this process.
  ClientOptions client;
};
absl::Status RunParse(const ParseCommandOptions& options);

struct CheckOptions {
  std::string config;
  RecordFiles files;
  uint64_t max_errors = 10;
  std::optional<std::string> baseline;
  bool json = false;
};
absl::Status RunCheck(const CheckOptions& options);

struct StatsOptions {
  std::string config;
  RecordFiles files;
  std::optional<std::string> output;
  bool skip_bad_records = false;
};
absl::Status RunStats(const StatsOptions& options);

}  // namespace exparse

#endif  // EXPARSE_CLI_COMMANDS_H_

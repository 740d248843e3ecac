// The subcommands that work on files, apart from their flags.

#ifndef EXPARSE_CLI_COMMANDS_H_
#define EXPARSE_CLI_COMMANDS_H_

#include <cstdint>
#include <optional>
#include <string>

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
};
absl::Status RunShow(const ShowOptions& options);

struct ParseCommandOptions {
  std::string config;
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
};
absl::Status RunCheck(const CheckOptions& options);

}  // namespace exparse

#endif  // EXPARSE_CLI_COMMANDS_H_

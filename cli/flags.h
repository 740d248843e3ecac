// What the subcommands' flags have in common.

#ifndef EXPARSE_CLI_FLAGS_H_
#define EXPARSE_CLI_FLAGS_H_

#include <CLI/CLI.hpp>
#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace exparse {

// Each subcommand, and what runs it.
using Commands = std::map<const CLI::App*, std::function<absl::Status()>>;

// Those that run or call a server, and those that work on files.
void AddServerCommands(CLI::App& app, Commands& commands);
void AddFileCommands(CLI::App& app, Commands& commands);

CLI::App& AddCommand(CLI::App& app, const char* name, const char* description,
                     const std::string& example);

CLI::Validator Matching(const char* pattern, const char* complaint);

// Lets the option be given as 1536MiB, for one.
CLI::Option* AsSize(CLI::Option* option, size_t least, size_t most, size_t by_default);

}  // namespace exparse

#endif  // EXPARSE_CLI_FLAGS_H_

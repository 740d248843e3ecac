// The command line: it runs a subcommand, and gives the exit code.

#include <iostream>

#include "cli/flags.h"

namespace exparse {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

int Main(int argc, char** argv) {
  CLI::App app("Turns tf.Example records into tensors.", "exparse");
  app.set_version_flag("--version", "exparse " EXPARSE_VERSION);
  app.require_subcommand(1);
  app.footer("Example:\n  exparse infer data.tfrecord > config.json");
  Commands commands;
  AddServerCommands(app, commands);
  AddFileCommands(app, commands);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }

  std::ios::sync_with_stdio(false);
  absl::Status status;
  try {
    status = commands.at(app.get_subcommands()[0])();
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("there is not enough memory");
  }
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (!status.message().empty()) std::cerr << "exparse: " << status.message() << "\n";
  return status.ok() ? 0 : kExitFailure;
}

}  // namespace
}  // namespace exparse

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return exparse::Main(argc, argv); }

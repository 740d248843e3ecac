// The command line: it runs a subcommand, and gives the exit code.

#include <iostream>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <system_error>
#include "cli/flags.h"

namespace exparse {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

// For a thread that runs out of memory, or a thread that cannot be started, where nothing can
// recover.
[[noreturn]] void ExitOnUncaughtException() {
  const char* cause = "an internal error";
  try {
    if (const std::exception_ptr exception = std::current_exception())
      std::rethrow_exception(exception);
  } catch (const std::bad_alloc&) {
    cause = "there is not enough memory";
  } catch (const std::system_error& error) {
    const bool is_thread = error.code() == std::errc::resource_unavailable_try_again;
    cause = is_thread ? "a thread cannot be started: memory or threads have run out" : error.what();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  std::fprintf(stderr, "exparse: %s\n", cause);
  std::_Exit(kExitFailure);
}

int Main(int argc, char** argv) {
  std::set_terminate(ExitOnUncaughtException);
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

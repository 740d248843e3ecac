// The flags of every program that calls a server.

#ifndef EXPARSE_CLI_CLIENT_FLAGS_H_
#define EXPARSE_CLI_CLIENT_FLAGS_H_

#include <CLI/CLI.hpp>

#include "clients/cpp/client.h"

namespace exparse {

inline void AddClientFlags(CLI::App& command, ClientOptions& options) {
  command
      .add_option_function<double>(
          "--timeout",
          [&options](double seconds) {
            options.timeout = std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
          },
          "Seconds to wait for each answer")
      ->check(CLI::Range(0.001, 1e6).description(""))
      ->default_str(std::to_string(options.timeout.count() / 1000));
  command
      .add_option("--shared-memory", options.shared_memory,
                  "Whether to use it if the server offers it")
      ->default_str("true");
  command
      .add_option("--caller", options.caller, "Who is calling, for the server's metrics and log")
      ->type_name("NAME");
  command.add_option("--tls-ca", options.tls.ca, "Use TLS, and trust this CA")->type_name("FILE");
  command.add_option("--tls-cert", options.tls.cert, "Certificate for mutual TLS")
      ->type_name("FILE");
  command.add_option("--tls-key", options.tls.key, "Its private key")->type_name("FILE");
  command.add_option("--tls-server-name", options.tls_server_name,
                     "Name to expect in the server's certificate");
}

}  // namespace exparse

#endif  // EXPARSE_CLI_CLIENT_FLAGS_H_

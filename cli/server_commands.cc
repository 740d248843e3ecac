// The flags of the subcommands that run or call a server.

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "cli/client_flags.h"
#include "cli/flags.h"
#include "core/parse_options.h"
#include "service/process/log.h"
#include "service/server.h"

namespace exparse {
namespace {

void AddLimitFlags(CLI::App& serve, ServerOptions& options) {
  const auto add = [&](const char* flag, auto& value, const char* help) {
    return serve.add_option(flag, value, help)->group("Limits");
  };
  const auto count = [&](const char* flag, auto& value, int64_t least, int64_t most,
                         const char* help) {
    add(flag, value, help)->capture_default_str()->check(CLI::Range(least, most).description(""));
  };
  const auto size = [&](const char* flag, size_t& value, size_t least, size_t most,
                        const char* help) { AsSize(add(flag, value, help), least, most, value); };
  constexpr size_t kTiB = kMiB * kMiB;
  count("--threads", options.threads, 0, 1024,
        "Threads that parse; 0 follows the CPU quota and affinity");
  size("--memory-budget", options.memory_budget, 16 * kMiB, 64 * kTiB,
       "Memory for requests and configs; by default half the container's limit");
  size("--cache-bytes", options.cache_bytes, 1, kTiB,
       "Memory for clients' configs; by default an eighth of the budget, up to 256MiB");
  size("--max-request-bytes", options.max_request_bytes, 1, kMaxOutputBytes, "Size of a request");
  size("--max-response-bytes", options.max_response_bytes, 1, kMaxOutputBytes,
       "Size of a response's tensors");
  size("--max-config-bytes", options.max_config_bytes, 1, kMaxOutputBytes,
       "Size of a client's config");
  count("--max-records", options.max_records, 1, INT32_MAX, "Records in a batch");
  count("--max-features", options.max_features, 1, INT32_MAX, "Features in a client's config");
  count("--max-streams", options.max_streams, 1, INT32_MAX, "Open streams and calls");
  count("--max-nesting", options.max_nesting, kMinNesting, 100,
        "Levels of protobuf nesting in a record");
  size("--capture-bytes", options.capture_bytes, kMiB / 16, 64 * kTiB,
       "Size of all captured files");
  count("--capture-rate", options.capture_rate, 1, 100'000,
        "Records a second to capture, of each config and kind");
  count("--max-metric-configs", options.max_metric_configs, 0, INT32_MAX,
        "Clients' configs with a metric label of their own");
  count("--max-feature-series", options.max_feature_series, 0, INT32_MAX,
        "Per-feature series of all clients' configs");
}

// CLI11's own way passes over a value that fails its check, which would leave a limit unset.
void AllowFromEnvironment(CLI::App& command) {
  command.footer(
      "Each flag can also come from the environment, as EXPARSE_MAX_RECORDS for "
      "--max-records.\n\n" +
      command.get_footer());
  command.final_callback([&command] {
    for (CLI::Option* option : command.get_options()) {
      const std::string name = "EXPARSE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                                                option->get_lnames()[0], {{"-", "_"}}));
      const char* value = std::getenv(name.c_str());
      if (option == command.get_help_ptr() || option->count() > 0 || value == nullptr ||
          *value == '\0')
        continue;
      try {
        option->add_result(value)->run_callback();
      } catch (const CLI::ParseError& error) {
        throw CLI::ValidationError(name, error.what());
      }
    }
  });
}

void AddServe(CLI::App& app, Commands& commands) {
  struct Flags {
    ServerOptions server;
    std::string socket_mode = "660";
    std::string log_format = "text";
  };
  const auto flags = std::make_shared<Flags>();
  ServerOptions& options = flags->server;
  CLI::App& serve =
      AddCommand(app, "serve", "Run the gRPC server",
                 "serve --listen unix:/run/exparse/exparse.sock --config-dir /etc/exparse");
  serve
      .add_option("--listen", options.listen,
                  "HOST:PORT or unix:PATH; may be repeated. Port 0 picks a free one")
      ->delimiter(',')
      ->type_name("ADDR")
      ->default_str(options.listen[0]);
  serve
      .add_option("--metrics-listen", options.metrics_listen,
                  "The HTTP port: metrics, probes and the status page")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  serve.add_option("--socket-mode", flags->socket_mode, "Permissions of Unix sockets")
      ->type_name("OCTAL")
      ->capture_default_str()
      ->check(Matching("0?[0-7]{3}", "must be like 660"));
  serve
      .add_option("--shared-memory", options.shared_memory,
                  "Whether clients on a Unix socket may use shared memory")
      ->default_str("true");
  serve
      .add_option(
          "--config-dir", options.config_dir,
          "Folder of named configs and their baselines, reloaded on change; may be repeated")
      ->type_name("DIR");
  serve.add_flag("--skip-broken-configs", options.skip_broken_configs,
                 "Start without the config files that cannot be loaded");
  serve
      .add_option("--capture-dir", options.capture_dir,
                  "Keep samples of named configs' refused and accepted records here")
      ->type_name("DIR");
  serve.add_option("--client-configs", options.client_configs, "Whether clients may send configs")
      ->default_str("true");
  serve.add_option("--tls-cert", options.tls.cert, "Serve TLS with this certificate chain")
      ->type_name("FILE");
  serve.add_option("--tls-key", options.tls.key, "Its private key")->type_name("FILE");
  serve.add_option("--tls-client-ca", options.tls.ca, "Require client certificates from this CA")
      ->type_name("FILE");
  serve.add_option("--log-format", flags->log_format, "The form of log lines")
      ->capture_default_str()
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  const auto seconds = [&](const char* flag, double& value, const char* help) {
    serve.add_option(flag, value, help)
        ->type_name("SECONDS")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 1e6).description(""));
  };
  seconds("--max-connection-age", options.max_connection_age,
          "End connections and streams at this age; 0 for never");
  seconds("--slow-batch", options.slow_batch, "Log a batch that takes longer than this");
  seconds("--shutdown-delay", options.shutdown_delay,
          "After SIGTERM, go on serving this long while not ready");
  seconds("--shutdown-grace", options.shutdown_grace,
          "Then allow this long to finish accepted batches");
  AddLimitFlags(serve, options);
  AllowFromEnvironment(serve);

  commands[&serve] = [flags] {
    flags->server.socket_mode = static_cast<unsigned>(std::stoul(flags->socket_mode, nullptr, 8));
    SetLogFormat(flags->log_format == "json");
    absl::Status status = RunServer(flags->server);
    if (!status.ok() && flags->log_format == "json") {
      Log(Severity::kError, "start_failed", {{"cause", std::string(status.message())}});
      status = absl::Status(status.code(), "");  // Leaves every line of the log JSON.
    }
    FlushLog();
    return status;
  };
}

void AddHealth(CLI::App& app, Commands& commands) {
  struct Flags {
    std::string target;
    ClientOptions client{.timeout = std::chrono::seconds(5)};
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& health = AddCommand(app, "health", "Exit with 0 if a server is serving",
                                "health unix:/run/exparse/exparse.sock");
  health.add_option("TARGET", flags->target, "HOST:PORT or unix:PATH")->required();
  AddClientFlags(health, flags->client);
  commands[&health] = [flags] {
    const absl::StatusOr<Client> client = Client::Connect(flags->target, flags->client);
    absl::Status status = client.ok() ? client->CheckHealth() : client.status();
    if (status.ok()) std::cout << "serving\n";
    return status;
  };
}

}  // namespace

void AddServerCommands(CLI::App& app, Commands& commands) {
  AddServe(app, commands);
  AddHealth(app, commands);
}

}  // namespace exparse

// exparse-load: the load generator's command line and report.

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "cli/client_flags.h"
#include "cli/record_files.h"
#include "core/config/canonical.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"
#include "io/output_files.h"
#include "loadtest/echo.h"
#include "loadtest/file_workload.h"
#include "loadtest/workloads.h"

namespace exparse {
namespace {

constexpr size_t kGeneratedBytes = size_t{4} << 20;

struct Flags {
  std::string target;
  ClientOptions client;
  std::string workload = "clicks";
  std::string config;
  RecordFiles files{.patterns = {}, .limit = 100'000};
  size_t batch_size = 256;
  bool unary = false;
  bool echo = false;
  uint64_t verify_every = 100;
  bool json = false;
  LoadOptions load;
  std::string folder;
};

// The batches to send, and what parsing them here gives.
struct Traffic {
  Workload workload;
  std::shared_ptr<const Plan> plan;
  std::vector<RecordBatch> batches;
  std::vector<Result> expected;
  std::atomic<uint64_t> verified = 0;
};

absl::Status Prepare(const Flags& flags, Traffic& traffic) {
  absl::StatusOr<Workload> workload =
      flags.config.empty() ? MakeWorkload(flags.workload, flags.batch_size, kGeneratedBytes)
                           : ReadWorkload(flags.config, flags.files, 0);
  if (!workload.ok()) return workload.status();
  traffic.workload = *std::move(workload);
  const auto plan = Plan::Compile(traffic.workload.config);
  if (!plan.ok()) return plan.status();
  traffic.plan = *plan;
  traffic.batches = traffic.workload.Batches(flags.batch_size);
  Parser parser;
  for (const RecordBatch& batch : traffic.batches) {
    EXPARSE_RETURN_IF_ERROR(
        parser.Parse(**plan, batch, {.statistics = false}, traffic.expected.emplace_back()));
  }
  return absl::OkStatus();
}

class ParseSession final : public Session {
 public:
  ParseSession(const Flags& flags, Traffic& traffic, const Client& client, const ConfigRef& config)
      : flags_(flags),
        traffic_(traffic),
        client_(client),
        config_(config),
        stream_(client.OpenStream()) {}

  void Send(uint64_t number) override {
    if (!flags_.unary) stream_.Send(config_, traffic_.batches[IndexOf(number)]);
  }
  bool Wait(std::chrono::system_clock::time_point until) override { return stream_.Wait(until); }

  absl::Status Receive(uint64_t number) override {
    response_ = flags_.unary ? client_.Parse(config_, traffic_.batches[IndexOf(number)])
                             : stream_.Receive();
    return response_.status();
  }

  absl::Status Verify(uint64_t number) override {
    if (number % flags_.verify_every != 0) return absl::OkStatus();
    ++traffic_.verified;
    if (response_->tensors() == absl::MakeConstSpan(traffic_.expected[IndexOf(number)].tensors))
      return absl::OkStatus();
    return absl::DataLossError("a response differs from the tensors parsed here");
  }

 private:
  size_t IndexOf(uint64_t number) const { return number % traffic_.batches.size(); }

  const Flags& flags_;
  Traffic& traffic_;
  const Client& client_;
  const ConfigRef& config_;
  Stream stream_;
  absl::StatusOr<Response> response_;
};

// Against an echo server in a process of its own, on a Unix socket.
absl::StatusOr<LoadReport> TimeEcho(const Flags& flags, size_t request_bytes,
                                    size_t response_bytes) {
  std::string folder = (std::filesystem::temp_directory_path() / "exparse-echo-XXXXXX").string();
  if (mkdtemp(folder.data()) == nullptr)
    return absl::UnavailableError("cannot make a folder for the echo socket");
  const std::string address = "unix:" + folder + "/socket";
  const std::string size = absl::StrCat(response_bytes);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execl("/proc/self/exe", "exparse-load", "echo-server", address.c_str(), size.c_str(), nullptr);
    _exit(1);
  }
  if (child < 0) return absl::UnavailableError("cannot start the echo server");
  const absl::Cleanup stop = [&] {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    std::filesystem::remove_all(folder);
  };
  const auto connection = Connection::Open(address, {});
  if (!connection.ok()) return connection.status();
  EXPARSE_RETURN_IF_ERROR(
      OpenEchoSession(**connection, /*stream=*/false, request_bytes)->Receive(0));  // Waits for it.
  LoadOptions load = flags.load;
  load.in_flight = 1;
  return GenerateLoad(load, flags.batch_size,
                      [&] { return OpenEchoSession(**connection, !flags.unary, request_bytes); });
}

void Print(const Flags& flags, const LoadReport& report, size_t request_bytes,
           size_t response_bytes, uint64_t verified) {
  const double rate = static_cast<double>(report.batches) / report.seconds;
  const double records = rate * static_cast<double>(flags.batch_size);
  const double sent = rate * static_cast<double>(request_bytes) / 1e6;
  const double received = rate * static_cast<double>(response_bytes) / 1e6;
  const auto ms = [&](double fraction) { return 1e3 * report.latency.Quantile(fraction); };
  const nlohmann::ordered_json errors = report.errors;
  if (flags.json) {
    std::cout << nlohmann::ordered_json{{"seconds", report.seconds},
                                        {"batches", report.batches},
                                        {"verified", verified},
                                        {"records_per_second", records},
                                        {"sent_mb_per_second", sent},
                                        {"received_mb_per_second", received},
                                        {"p50_ms", ms(0.5)},
                                        {"p99_ms", ms(0.99)},
                                        {"p999_ms", ms(0.999)},
                                        {"errors", errors}}
              << "\n";
    return;
  }
  absl::PrintF(
      "batches     %d in %.1f s, %d verified\nthroughput  %.0f records/s, %.0f MB/s sent, %.0f "
      "MB/s received\n"
      "latency     p50 %.3f ms, p99 %.3f ms, p99.9 %.3f ms\nerrors      %s\n",
      report.batches, report.seconds, verified, records, sent, received, ms(0.5), ms(0.99),
      ms(0.999), errors.empty() ? "none" : errors.dump());
}

absl::Status Run(const Flags& flags) {
  Traffic traffic;
  EXPARSE_RETURN_IF_ERROR(Prepare(flags, traffic));
  const absl::StatusOr<Client> client = Client::Connect(flags.target, flags.client);
  if (!client.ok()) return client.status();
  const ConfigRef config(traffic.plan->config());
  // This connects and sends the config, outside the timing.
  const absl::StatusOr<Response> first = client->Parse(config, traffic.batches[0]);
  if (!first.ok()) return first.status();

  const size_t request_bytes = traffic.batches[0].bytes();
  LoadOptions load = flags.load;
  if (flags.unary) load.in_flight = 1;
  const absl::StatusOr<LoadReport> report =
      flags.echo ? TimeEcho(flags, request_bytes, first->bytes())
                 : GenerateLoad(load, flags.batch_size, [&] {
                     return std::make_unique<ParseSession>(flags, traffic, *client, config);
                   });
  if (!report.ok()) return report.status();
  Print(flags, *report, request_bytes, first->bytes(), traffic.verified);
  return report->errors.empty() ? absl::OkStatus()
                                : absl::UnknownError("the first error was: " + report->first_error);
}

absl::Status Generate(const Flags& flags) {
  const Workload workload = MakeWorkload(flags.workload, flags.batch_size, kGeneratedBytes);
  const std::filesystem::path stem = std::filesystem::path(flags.folder) / flags.workload;
  std::ofstream config(stem.string() + ".json");
  config << ConfigToJson(Canonicalize(workload.config).value());
  if (!config.flush()) return absl::DataLossError("cannot write to " + flags.folder);
  RecordBatch records;
  for (size_t i = 0; i < workload.size(); ++i) records.Add(workload.record(i));
  const auto file = OutputFiles::Create({stem.string() + ".tfrecord"}, /*gzip=*/false);
  if (!file.ok()) return file.status();
  EXPARSE_RETURN_IF_ERROR((*file)->Write(records));
  return (*file)->Commit();
}

void AddRunFlags(CLI::App& run, Flags& flags) {
  const auto positive = CLI::PositiveNumber.description("");
  run.add_option("TARGET", flags.target, "HOST:PORT or unix:PATH")->required();
  run.add_option("--workload", flags.workload, "Records to generate")
      ->check(CLI::IsMember(WorkloadNames()))
      ->capture_default_str();
  CLI::Option* config =
      run.add_option("--config", flags.config, "The config for --files")->type_name("FILE");
  config->needs(run.add_option("--files", flags.files.patterns,
                               "TFRecord files to send instead: their first 100,000 records")
                    ->needs(config));
  run.add_option("--batch", flags.batch_size, "Records per batch")
      ->check(positive)
      ->capture_default_str();
  run.add_flag("--unary", flags.unary, "Make unary calls instead of streams");
  run.add_option("--concurrency", flags.load.concurrency, "Streams or callers")
      ->check(positive)
      ->capture_default_str();
  run.add_option("--in-flight", flags.load.in_flight, "Batches in flight per stream")
      ->check(positive)
      ->capture_default_str();
  run.add_option("--rate", flags.load.rate, "Batches per second, instead of a closed loop")
      ->check(positive);
  run.add_option("--seconds", flags.load.seconds, "Stop sending after this long")
      ->check(positive)
      ->capture_default_str();
  run.add_option("--count", flags.load.count, "Or after this many batches")->check(positive);
  run.add_option("--verify-every", flags.verify_every,
                 "Compare one response in this many with a local parse")
      ->check(positive)
      ->capture_default_str();
  run.add_flag("--echo", flags.echo,
               "Time bare gRPC calls of the same sizes on a Unix socket, one in flight");
  run.add_flag("--json", flags.json, "Report as JSON");
  AddClientFlags(run, flags.client);
}

int Main(int argc, char** argv) {
  // As in the server. glibc would hand gRPC's buffers back to the kernel after each batch,
  // and Debian's Abseil would check every lock for deadlock.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  Flags flags;
  size_t response_bytes = 0;
  CLI::App app("Generates load for exparse.", "exparse-load");
  app.require_subcommand(1)->footer(
      "Example:\n  exparse-load run 127.0.0.1:50051 --workload tokens --rate 500");
  CLI::App& run =
      *app.add_subcommand("run", "Send batches to a server, and report throughput and latency");
  AddRunFlags(run, flags);
  CLI::App& generate =
      *app.add_subcommand("generate", "Write WORKLOAD.tfrecord and its config, WORKLOAD.json");
  generate.add_option("WORKLOAD", flags.workload)
      ->required()
      ->check(CLI::IsMember(WorkloadNames()));
  generate.add_option("FOLDER", flags.folder)->required()->check(CLI::ExistingDirectory);
  generate.add_option("--records", flags.batch_size, "At least this many records, and 4 MiB")
      ->capture_default_str();
  CLI::App& echo = *app.add_subcommand("echo-server")->group("");  // For --echo to start.
  echo.add_option("ADDRESS", flags.target)->required();
  echo.add_option("BYTES", response_bytes)->required();
  CLI11_PARSE(app, argc, argv);

  const absl::Status status =
      run ? Run(flags) : (generate ? Generate(flags) : RunEchoServer(flags.target, response_bytes));
  if (!status.ok()) std::cerr << "exparse-load: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace exparse

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return exparse::Main(argc, argv); }

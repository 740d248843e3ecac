// The C++ client.
//
//   auto client = exparse::Client::Connect("unix:/run/exparse/exparse.sock");
//   const exparse::ConfigRef config(*exparse::ReadConfigFile("ranker.json"));
//   auto response = client->Parse(config, exparse::RecordBatch(records));
//   absl::Span<const int64_t> ages = response->Find("age")->values<int64_t>();
//
// A failure's details are ErrorOf(status), from core/error.h.

#ifndef EXPARSE_CLIENTS_CPP_CLIENT_H_
#define EXPARSE_CLIENTS_CPP_CLIENT_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/request.h"
#include "clients/cpp/response.h"
#include "clients/cpp/stream.h"
#include "core/record_batch.h"
#include "exparse/v1/service.pb.h"
#include "transport/tls.h"

namespace exparse {

struct ClientOptions {
  // For each call, retries included. Until it passes, the client waits for a server
  // that is starting, restarting or overloaded.
  std::chrono::milliseconds timeout = std::chrono::seconds(30);
  TlsFiles tls = {};
  // The name to expect in the server's certificate, if not the target's host.
  std::string tls_server_name = {};
  // Told once, in a line of text, when calls have begun to wait for a server. By default the
  // line goes to standard error. Any thread that makes a call may call it.
  std::function<void(const std::string& notice)> on_wait = {};
  // Whether batches go through shared memory when the server offers it.
  bool shared_memory = true;
  // Who is calling, in printable ASCII. The server counts and logs failures under this name.
  std::string caller = {};
  Metadata metadata = {};  // For every call.
};

// The transports that a batch can take.
enum class Transport : uint8_t { kNoneYet, kGrpc, kSharedMemory };

// Thread-safe. Copies share their connections.
class Client {
 public:
  // `target` is "unix:PATH", "HOST:PORT" or any other gRPC target. Calls go in turn
  // to each address that it resolves to. Connects on first use.
  static absl::StatusOr<Client> Connect(const std::string& target,
                                        const ClientOptions& options = {});

  absl::StatusOr<Response> Parse(const ConfigRef& config, const RecordBatch& records,
                                 const CallOptions& options = {}) const;

  // For many batches in a row: sending the next overlaps with parsing the last.
  Stream OpenStream() const;

  // The transport that the last answered batch took.
  Transport transport() const;

  // Returns the config's ID, which only the replica that answered is sure to know. Parse
  // needs no such call: a ConfigRef made from the config reaches every replica.
  absl::StatusOr<std::string> RegisterConfig(const v1::Config& config) const;
  absl::StatusOr<v1::GetConfigResponse> GetConfig(const std::string& id_or_name) const;
  absl::StatusOr<std::vector<v1::ListConfigsResponse::Entry>> ListConfigs() const;

  // OK if the server says that it is serving. Asks once, and does not wait for one.
  absl::Status CheckHealth() const;

 private:
  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_CLIENT_H_

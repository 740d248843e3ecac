// The channel, the shared memory and the retry policy that a Client and its Streams share.

#ifndef EXPARSE_CLIENTS_CPP_CONNECTION_H_
#define EXPARSE_CLIENTS_CPP_CONNECTION_H_

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cpp/client.h"
#include "clients/cpp/shared_memory.h"

namespace exparse {

// Thread-safe.
class Connection {
 public:
  using Deadline = std::chrono::system_clock::time_point;

  static absl::StatusOr<std::shared_ptr<Connection>> Open(const std::string& target,
                                                          const ClientOptions& given);

  Connection(std::string target, std::shared_ptr<grpc::Channel> channel, ClientOptions options)
      : target_(std::move(target)),
        channel_(std::move(channel)),
        stub_(channel_),
        options_(std::move(options)),
        shared_memory_(options_.shared_memory && options_.tls.ca.empty()
                           ? SharedMemory::For(target_)
                           : nullptr) {}

  // For starting a call.
  grpc::GenericStub& stub() {
    RefreshCredentials(options_.tls).IgnoreError();  // Half rotated, and the old ones still serve.
    return stub_;
  }
  // Null if the server offers no shared memory now.
  std::unique_ptr<SharedCall> OpenShared(bool stream) {
    return SharedCall::Open(shared_memory_, stream);
  }

  const Metadata& metadata() const { return options_.metadata; }
  Transport transport() const { return transport_; }
  void NoteTransport(Transport transport) { transport_ = transport; }

  Deadline NewDeadline() const { return std::chrono::system_clock::now() + options_.timeout; }

  // gRPC fails calls at once for a while after it has failed to connect, though shared memory may
  // have reached the server since. This has it try again now.
  void ForgetOldFailure();

  // With no `metadata`, it sends the client's.
  absl::StatusOr<grpc::ByteBuffer> CallOnce(const std::string& method,
                                            const grpc::ByteBuffer& request, Deadline deadline,
                                            const Metadata* metadata = nullptr);

  // Repeats the call, with backoff, while it fails for a passing reason.
  absl::StatusOr<grpc::ByteBuffer> Call(const std::string& method, const grpc::ByteBuffer& request,
                                        Deadline deadline);

  // Joins the request's context to its records, if a server has lately refused one.
  absl::Status Adapt(Request& request) const;

  // As Call. It sends the config if the server lacks it, and joined records if it knows no
  // contexts.
  absl::StatusOr<Response> Parse(Request& request, Deadline deadline);

 private:
  template <typename Attempt>
  auto Repeat(Deadline deadline, Attempt attempt);
  absl::StatusOr<Response> ParseOnce(Request& request, bool with_config, Deadline deadline);
  void AnnounceWait(const absl::Status& cause);

  const std::string target_;
  std::atomic<bool> announced_ = false;  // Since the last call that reached a server.
  std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  ClientOptions options_;
  const std::shared_ptr<SharedMemory> shared_memory_;
  std::atomic<std::chrono::steady_clock::time_point> joins_until_{};
  std::atomic<Transport> transport_ = Transport::kNoneYet;
};

// As SharedCall::Wait.
bool WaitThroughSignals(SharedCall& call, Connection::Deadline until);

// True if the request was refused by a server that knows no contexts. It sees no config in it.
bool LacksContexts(const Request& request, const absl::Status& status);

// True if the same request may well succeed later: the server is overloaded, or the
// connection, or a proxy on it, broke.
bool IsTransient(const absl::Status& status);

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_CONNECTION_H_

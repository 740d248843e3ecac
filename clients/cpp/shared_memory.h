// Calls to a server on this machine, through shared memory. The Python clients use it too.

#ifndef EXPARSE_CLIENTS_CPP_SHARED_MEMORY_H_
#define EXPARSE_CLIENTS_CPP_SHARED_MEMORY_H_

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "clients/cpp/shm_connection.h"

namespace exparse {

// A client's connections to one server: as many as it has had calls at once of late, up to a limit.
// Thread-safe, and usable on both sides of a fork.
class SharedMemory {
 public:
  // Null unless `target` is one Unix socket.
  static std::shared_ptr<SharedMemory> For(std::string_view target);

  explicit SharedMemory(std::string grpc_path) : grpc_path_(std::move(grpc_path)) {}

  // Breaks the calls in flight, and allows no more.
  void Close();

 private:
  friend class SharedCall;

  // These give null if the server offers no shared memory now.
  std::unique_ptr<ShmConnection> TakeOrConnect();
  std::unique_ptr<ShmConnection> Connect();
  // Takes back a connection, and keeps it if it is idle and `reusable`.
  void Return(std::unique_ptr<ShmConnection> connection, bool reusable);

  const std::string grpc_path_;
  // One mutex for the whole process guards these.
  std::deque<std::unique_ptr<ShmConnection>> idle_;  // The last is the latest.
  absl::flat_hash_set<const ShmConnection*> taken_;
  ShmConnection::Clock::time_point refused_until_;
  bool closed_ = false;
};

// A unary call, or a stream: requests that are answered in order. It has no thread, and bytes move
// only inside its methods. Destroying it cancels what is unanswered. For one thread at a time.
class SharedCall {
 public:
  using Clock = ShmConnection::Clock;

  // Null if the server offers no shared memory now.
  static std::unique_ptr<SharedCall> Open(std::shared_ptr<SharedMemory> memory, bool stream);

  SharedCall(std::shared_ptr<SharedMemory> memory, std::unique_ptr<ShmConnection> connection,
             bool stream)
      : memory_(std::move(memory)), connection_(std::move(connection)), stream_(stream) {}
  ~SharedCall();

  // The pieces of a ParseRequest, whose bytes must stay in place until its answer is taken.
  void Send(std::vector<std::string_view> request,
            Clock::time_point deadline = Clock::time_point::max());

  // Goes on handing a long request to the server for as long as that keeps up, so that it can be
  // parsed while the caller does something else.
  void Flush();

  // Waits for a control message and acts on it, whatever is answered already. False if none came.
  bool Step(Clock::time_point until);
  // True while that has anything to wait for.
  bool is_busy() const { return connection_ != nullptr && !unanswered_.empty(); }

  // True once the oldest request is answered, or the call is broken. False if `until` or a signal
  // comes first. With a time in the past it does not block: call it when socket() is readable.
  bool Wait(Clock::time_point until);
  // It may be another after any call.
  int socket() const { return connection_ == nullptr ? -1 : connection_->socket(); }

  // After Wait says true, the oldest request's ParseResponse. Nothing if the call is broken: gRPC
  // can then either carry the request, or tell what is wrong with the server.
  std::optional<Buffer> Take();

 private:
  struct Request {
    std::vector<std::string_view> pieces;
    Clock::time_point deadline;
  };

  // Acts on the connection's state, until it has to wait for the server.
  void Settle();

  const std::shared_ptr<SharedMemory> memory_;
  std::unique_ptr<ShmConnection> connection_;  // Null once the call is broken.
  const bool stream_;
  bool server_is_slow_ = false;  // Since Flush last gave up, no control message has come.
  std::deque<Request> unanswered_;
  std::deque<Buffer> answers_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_SHARED_MEMORY_H_

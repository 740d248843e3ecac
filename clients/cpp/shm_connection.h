// The client's end of one shared-memory connection.

#ifndef EXPARSE_CLIENTS_CPP_SHM_CONNECTION_H_
#define EXPARSE_CLIENTS_CPP_SHM_CONNECTION_H_

#include <unistd.h>

#include <chrono>
#include <memory>
#include <optional>

#include "core/buffer.h"
#include "transport/region.h"
#include "transport/ring.h"
#include "transport/spinner.h"

namespace exparse {

// It carries one request at a time, and never blocks. For one thread at a time, but for Shut.
class ShmConnection {
 public:
  using Clock = std::chrono::steady_clock;

  enum class State : uint8_t {
    kIdle,
    kSending,  // Or waiting for the server's offer.
    kAwaiting,
    kAnswered,
    // These two are final. After the second there is no point in asking again at once.
    kLost,
    kRefused,
  };

  // `socket` has just connected.
  explicit ShmConnection(Descriptor socket) : control_socket_(std::move(socket)) {}

  // For an idle connection. The request must stay in place while it is being sent.
  void Start(Pieces request, ControlMessage::Kind kind, Clock::time_point deadline);
  // Does what the server's control messages allow. Call it when socket() is readable.
  void Advance();
  // For a connection that is answered, which is then idle.
  Buffer TakeAnswer();

  // Ends the connection, and so wakes whoever waits on it.
  void Shut() const;

  Spinner& spinner() { return spinner_; }
  State state() const { return state_; }
  int socket() const { return control_socket_.socket(); }
  // Call Advance by then too, whether or not a control message has come.
  Clock::time_point due() const {
    return region_ == nullptr ? offer_due_ : Clock::time_point::max();
  }
  Clock::time_point last_used() const { return last_used_; }
  bool has_answered() const { return has_answered_; }
  // In a child of fork the connection is still the parent's, and must be left alone.
  bool is_inherited() const { return process_ != getpid(); }

 private:
  // False means that the connection is lost.
  bool OnControlMessage(const ControlMessage& control);
  bool Move();

  const pid_t process_ = getpid();
  const Clock::time_point offer_due_ = Clock::now() + std::chrono::seconds(1);
  Clock::time_point last_used_;
  Spinner spinner_;
  ControlSocket control_socket_;
  Descriptor offered_;
  std::unique_ptr<Region> region_;
  State state_ = State::kIdle;
  bool has_answered_ = false;

  Pieces request_;
  ControlMessage::Kind kind_ = ControlMessage::kCall;
  Clock::time_point deadline_;
  std::optional<RingWriter> writer_;
  std::optional<RingReader> reader_;
  Buffer answer_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_SHM_CONNECTION_H_

// What the two ends of a shared-memory connection say over their socket. Messages go through the
// region, and every length and position comes this way. docs/reference/architecture.md shows a
// call.

#ifndef EXPARSE_TRANSPORT_CONTROL_SOCKET_H_
#define EXPARSE_TRANSPORT_CONTROL_SOCKET_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "transport/descriptor.h"

namespace exparse {

// The socket's path is that of the gRPC socket, with this added.
inline constexpr char kControlSocketSuffix[] = ".shm";

struct ControlMessage {
  enum Kind : uint64_t {  // NOLINT(performance-enum-size): the struct must have no padding.
    // The server's first control message is one of these. An offer comes with the region's
    // descriptor. To a client any other kind is a refusal too, so a later protocol needs only a new
    // kind.
    kOffer = 1,
    kRefusal,
    // These start a message of `size` bytes, with `position` of them in the ring already. The
    // client sends a ParseRequest, and the server then a ParseResponse.
    kCall,
    kStreamBatch,  // The connection counts as one stream from then on.
    kAnswer,
    // The first `position` bytes of the message have been put in the ring, or taken out.
    kWritten,
    kTaken,
  };

  Kind kind;
  uint64_t position = 0;
  uint64_t size = 0;
  uint64_t timeout_microseconds = 0;  // For a request. Zero for none.
};

// One end of the socket, which does not block.
class ControlSocket {
 public:
  explicit ControlSocket(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // False if the peer is gone, or has left hundreds of control messages unread.
  [[nodiscard]] bool Send(const ControlMessage& control, const Descriptor& file = Descriptor());

  // Calls handle(message) for some of the messages that have arrived. A descriptor that came with
  // them goes into `file`, if given. False if the peer is gone, or once `handle` returns false.
  template <typename Handler>
  [[nodiscard]] bool Receive(Handler handle, Descriptor* file = nullptr) {
    if (!ReadBytes(file)) return false;
    size_t at = 0;
    for (ControlMessage control{}; received_ - at >= sizeof(control); at += sizeof(control)) {
      std::memcpy(&control, &bytes_[at], sizeof(control));
      if (!handle(control)) return false;
    }
    received_ -= at;
    std::memmove(bytes_.data(), bytes_.data() + at, received_);
    return true;
  }

 private:
  bool ReadBytes(Descriptor* file);

  Descriptor socket_;
  std::array<char, 16 * sizeof(ControlMessage)> bytes_{};
  size_t received_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_CONTROL_SOCKET_H_

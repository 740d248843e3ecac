// What the two ends of a shared-memory connection say over their socket. Messages go through the
// region, and every length and position comes this way. docs/architecture.md shows a call.

#ifndef EXPARSE_TRANSPORT_DOORBELL_H_
#define EXPARSE_TRANSPORT_DOORBELL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "transport/descriptor.h"

namespace exparse {

// The socket's path is that of the gRPC socket, with this added.
inline constexpr char kDoorbellSuffix[] = ".shm";

struct Bell {
  enum Kind : uint64_t {  // NOLINT(performance-enum-size): so that a bell has no padding.
    // The server's first bell is one of these. An offer comes with the region's descriptor. To a
    // client any other kind is a refusal too, so a later protocol needs only a new kind.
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
class Doorbell {
 public:
  explicit Doorbell(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // False if the peer is gone, or has left hundreds of bells unread.
  [[nodiscard]] bool Ring(const Bell& bell, const Descriptor& file = Descriptor());

  // Calls handle(bell) for some of the bells that have come, and puts a descriptor that came with
  // them in `file`, if that is given. False if the peer is gone, or once `handle` says false.
  template <typename Handler>
  [[nodiscard]] bool Listen(Handler handle, Descriptor* file = nullptr) {
    if (!Receive(file)) return false;
    size_t at = 0;
    for (Bell bell{}; received_ - at >= sizeof(bell); at += sizeof(bell)) {
      std::memcpy(&bell, &bytes_[at], sizeof(bell));
      if (!handle(bell)) return false;
    }
    received_ -= at;
    std::memmove(bytes_.data(), bytes_.data() + at, received_);
    return true;
  }

 private:
  bool Receive(Descriptor* file);

  Descriptor socket_;
  std::array<char, 16 * sizeof(Bell)> bytes_{};
  size_t received_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_DOORBELL_H_

// Passes one message of any size through a region's ring. Byte n of the message goes at n modulo
// the ring's size. The two ends copy at the same time, a step apart, and the bytes stay in cache.

#ifndef EXPARSE_TRANSPORT_RING_H_
#define EXPARSE_TRANSPORT_RING_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "transport/control_socket.h"
#include "transport/piece_reader.h"

namespace exparse {

// In both classes, false means that the peer is gone or has broken the protocol.

class RingWriter {
 public:
  // `first` is the control message that starts the message, but for its size and position.
  RingWriter(absl::Span<char> ring, Pieces message, const ControlMessage& first)
      : ring_(ring), message_(message), size_(message_.remaining()), next_control_(first) {}

  // Writes all that there is room for.
  [[nodiscard]] bool Write(ControlSocket& control_socket);
  [[nodiscard]] bool OnTaken(uint64_t position);

  size_t written() const { return size_ - message_.remaining(); }
  bool done() const {
    return next_control_.kind == ControlMessage::kWritten && message_.remaining() == 0;
  }

 private:
  absl::Span<char> ring_;
  PieceReader message_;
  size_t size_;
  size_t taken_ = 0;
  ControlMessage next_control_;
};

class RingReader {
 public:
  RingReader(absl::Span<const char> ring, size_t size) : ring_(ring), size_(size) {}

  [[nodiscard]] bool OnWritten(uint64_t position);
  // Copies what has been written to its place in `message`, which has room for size().
  [[nodiscard]] bool Read(char* message, ControlSocket& control_socket);

  size_t size() const { return size_; }
  size_t taken() const { return taken_; }
  bool done() const { return taken_ == size_; }
  // True if the writer will not touch the ring again unless some of it is read.
  bool writer_has_stopped() const { return written_ == size_ || written_ == told_ + ring_.size(); }

 private:
  absl::Span<const char> ring_;
  size_t size_;
  size_t written_ = 0;
  size_t taken_ = 0;
  size_t told_ = 0;  // What the writer knows to be taken.
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_RING_H_

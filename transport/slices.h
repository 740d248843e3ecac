// Moves bytes in and out of gRPC with as few copies as it allows.

#ifndef EXPARSE_TRANSPORT_SLICES_H_
#define EXPARSE_TRANSPORT_SLICES_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"

namespace exparse {

// A slice that owns `buffer`, which returns to the pool once gRPC has sent it.
grpc::Slice ToSlice(Buffer buffer);

grpc::ByteBuffer ToByteBuffer(const google::protobuf::MessageLite& message);

std::string ToString(const grpc::ByteBuffer& bytes);

// Reads a received message, which is scattered over slices, from start to end.
class SliceReader {
 public:
  explicit SliceReader(const grpc::ByteBuffer& message);

  size_t remaining() const { return remaining_; }

  // The unread bytes of the current slice: none only at the end. They stay valid
  // as long as the reader.
  std::string_view contiguous() const { return current_; }

  // False if the varint is cut off or too long.
  bool ReadVarint(uint64_t& value);

  // Each takes at most remaining().
  void Skip(size_t size) { Read(size, nullptr); }
  void Read(size_t size, char* out);

 private:
  std::vector<grpc::Slice> slices_;
  size_t next_slice_ = 0;
  std::string_view current_;
  size_t remaining_;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_SLICES_H_

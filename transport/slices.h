// Moves bytes in and out of gRPC with as few copies as it allows.

#ifndef EXPARSE_TRANSPORT_SLICES_H_
#define EXPARSE_TRANSPORT_SLICES_H_

#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>

#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"

namespace exparse {

// A slice that owns `buffer`, which returns to the pool once gRPC has sent it.
grpc::Slice ToSlice(Buffer buffer);

grpc::ByteBuffer ToByteBuffer(const google::protobuf::MessageLite& message);

inline std::string_view ViewOf(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

// A received message is scattered over slices. The views are valid as long as those are, unmoved.
std::vector<grpc::Slice> SlicesOf(const grpc::ByteBuffer& bytes);
std::vector<std::string_view> ViewsOf(const std::vector<grpc::Slice>& slices);

// One aligned copy. It is empty if there is no memory for it.
Buffer ToBuffer(const grpc::ByteBuffer& bytes);
std::string ToString(const grpc::ByteBuffer& bytes);

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_SLICES_H_

#include "transport/slices.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/allowance.h"

namespace exparse {

grpc::Slice ToSlice(Buffer buffer) {
  auto* owner = new Buffer(std::move(buffer));
  return {owner->data(), owner->size(), [](void* owned) { delete static_cast<Buffer*>(owned); },
          owner};
}

grpc::ByteBuffer ToByteBuffer(const google::protobuf::MessageLite& message) {
  const grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

std::vector<std::string_view> ViewsOf(const std::vector<grpc::Slice>& slices) {
  std::vector<std::string_view> views;
  views.reserve(slices.size());
  for (const grpc::Slice& slice : slices) views.push_back(ViewOf(slice));
  return views;
}

std::vector<grpc::Slice> SlicesOf(const grpc::ByteBuffer& bytes) {
  std::vector<grpc::Slice> slices;
  std::ignore = bytes.Dump(&slices);  // Fails only if there is no buffer, and so no bytes.
  return slices;
}

Buffer ToBuffer(const grpc::ByteBuffer& bytes) {
  Buffer buffer;
  Allowance unlimited;
  if (char* out = buffer.Extend<char>(bytes.Length(), unlimited)) {
    for (const grpc::Slice& slice : SlicesOf(bytes))
      out = std::copy(slice.begin(), slice.end(), out);
  }
  return buffer;
}

std::string ToString(const grpc::ByteBuffer& bytes) { return std::string(ToBuffer(bytes).view()); }

}  // namespace exparse

#include "transport/slices.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "core/decode/wire.h"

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

std::string ToString(const grpc::ByteBuffer& bytes) {
  SliceReader input(bytes);
  std::string text(input.remaining(), '\0');
  input.Read(text.size(), text.data());
  return text;
}

SliceReader::SliceReader(const grpc::ByteBuffer& message)
    : remaining_(message.Dump(&slices_).ok() ? message.Length() : 0) {
  Skip(0);
}

bool SliceReader::ReadVarint(uint64_t& value) {
  const char* p = current_.data();
  if (wire::ReadVarint(p, p + current_.size(), wire::kMaxVarintBytes, value)) {
    Skip(static_cast<size_t>(p - current_.data()));
    return true;
  }
  // It may go on in the next slice.
  std::array<char, wire::kMaxVarintBytes> bytes{};
  size_t size = 0;
  while (remaining_ > 0 && size < bytes.size() &&
         (size == 0 || wire::Byte(&bytes[size - 1]) >= 0x80)) {
    Read(1, &bytes[size++]);
  }
  p = bytes.data();
  return wire::ReadVarint(p, p + size, wire::kMaxVarintBytes, value);
}

void SliceReader::Read(size_t size, char* out) {
  remaining_ -= size;
  while (true) {
    const size_t part = std::min(size, current_.size());
    if (out != nullptr) out = std::copy_n(current_.data(), part, out);
    current_.remove_prefix(part);
    size -= part;
    if (!current_.empty() || next_slice_ == slices_.size()) return;
    const grpc::Slice& slice = slices_[next_slice_++];
    current_ = {reinterpret_cast<const char*>(slice.begin()), slice.size()};
  }
}

}  // namespace exparse

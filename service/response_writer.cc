#include "service/response_writer.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <cstring>
#include <tuple>
#include <vector>

#include "core/decode/wire.h"
#include "core/error.h"
#include "core/parse_options.h"
#include "transport/slices.h"

namespace exparse {
namespace {

using google::protobuf::io::CodedOutputStream;
using Response = v1::ParseResponse;

void SetTensor(const Tensor& from, bool string_val, v1::Tensor& to) {
  to.set_dtype(from.info->dtype);
  v1::TensorShape& shape = *to.mutable_tensor_shape();
  for (const int64_t dim : from.shape) shape.add_dim()->set_size(dim);
  const size_t count = from.size();
  if (from.string_offsets != nullptr && string_val) {
    for (size_t i = 0; i < count; ++i)
      to.add_string_val(from.string(i).data(), from.string(i).size());
    return;
  }
  to.set_tensor_content(from.content.data(), from.content.size());
  if (from.string_offsets != nullptr) {
    to.set_string_offsets(reinterpret_cast<const char*>(from.string_offsets),
                          (count + 1) * sizeof(int32_t));
  }
}

void SetRegion(const Tensor& from, const std::array<Buffer, 2>& storage, v1::TensorRegion& to) {
  // The two buffers are sent end to end.
  const auto offset_of = [&](const void* data) {
    const uintptr_t in_first =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(storage[0].data());
    if (storage[0].data() != nullptr && in_first <= storage[0].size())
      return static_cast<uint32_t>(in_first);
    return static_cast<uint32_t>(
        storage[0].size() +
        static_cast<size_t>(static_cast<const char*>(data) - storage[1].data()));
  };
  to.set_dtype(from.info->dtype);
  to.mutable_shape()->Add(from.shape.begin(), from.shape.end());
  to.set_offset(offset_of(from.content.data()));
  to.set_size(static_cast<uint32_t>(from.content.size()));
  if (from.string_offsets != nullptr) to.set_string_offsets(offset_of(from.string_offsets));
}

void Describe(const Plan& plan, const v1::ParseRequest& request, const Result& result,
              Response& response) {
  response.set_config_id(plan.id());
  response.set_kind(plan.config().kind());
  response.mutable_outputs()->Reserve(static_cast<int>(result.tensors.size()));
  for (const Tensor& tensor : result.tensors) {
    v1::Output& output = *response.add_outputs();
    output.set_name(tensor.info->name);
    if (tensor.info->feature != tensor.info->name) output.set_feature(tensor.info->feature);
    output.set_section(tensor.info->section);
    output.set_role(tensor.info->role);
    if (request.encoding() == v1::ENCODING_SHARED_BUFFER) {
      SetRegion(tensor, result.storage, *output.mutable_region());
    } else {
      SetTensor(tensor, request.encoding() == v1::ENCODING_TENSOR_PROTO, *output.mutable_tensor());
    }
  }
  if (!result.valid.empty())
    response.set_valid(reinterpret_cast<const char*>(result.valid.data()), result.valid.size());
  for (const v1::Error& error : result.refusals.errors) *response.add_record_errors() = error;
  if (request.statistics()) {
    const Statistics& from = result.statistics;
    v1::RecordStatistics& to = *response.mutable_statistics();
    to.mutable_features()->Add(from.features_per_record.begin(), from.features_per_record.end());
    to.mutable_values()->Add(from.values_per_record.begin(), from.values_per_record.end());
  }
}

// Everything up to the content of `buffer`: buffer_start, the message, padding, and
// the buffer's tag and length. `size` is the message's ByteSizeLong().
grpc::Slice SerializeHead(const Response& message, size_t size, size_t buffer_bytes) {
  constexpr size_t kStartFieldBytes = 1 + sizeof(uint32_t);
  constexpr size_t kEmptyPaddingBytes = 2;
  const size_t buffer_header = 1 + CodedOutputStream::VarintSize64(buffer_bytes);
  const size_t unpadded = kStartFieldBytes + size + kEmptyPaddingBytes + buffer_header;
  const size_t padding = -unpadded % Buffer::kAlignment;

  grpc::Slice slice(unpadded + padding);
  uint8_t* out = const_cast<uint8_t*>(slice.begin());
  *out++ = wire::Tag(Response::kBufferStartFieldNumber, wire::kFixed32);
  out = CodedOutputStream::WriteLittleEndian32ToArray(
      static_cast<uint32_t>(slice.size() - buffer_header), out);
  out = message.SerializeWithCachedSizesToArray(out);
  *out++ = wire::Tag(Response::kPaddingFieldNumber, wire::kBytes);
  *out++ = static_cast<uint8_t>(padding);
  out = std::fill_n(out, padding, 0);
  *out++ = wire::Tag(Response::kBufferFieldNumber, wire::kBytes);
  std::ignore = CodedOutputStream::WriteVarint64ToArray(buffer_bytes, out);
  return slice;
}

}  // namespace

size_t EncodingBytes(const Result& result, v1::Encoding encoding) {
  if (encoding == v1::ENCODING_SHARED_BUFFER) return 0;
  // One copy in the message and one serialized.
  size_t bytes = 2 * (result.storage[0].size() + result.storage[1].size());
  for (const Tensor& tensor : result.tensors) {
    if (encoding == v1::ENCODING_TENSOR_PROTO && tensor.string_offsets != nullptr) {
      bytes += tensor.size() * 2 * sizeof(std::string);
    }
  }
  return bytes;
}

absl::Status WriteResponse(const Plan& plan, const v1::ParseRequest& request, Result& result,
                           grpc::ByteBuffer& response) {
  alignas(8) std::array<char, size_t{32} << 10> first_block;  // Enough for most messages.
  google::protobuf::Arena arena(first_block.data(), first_block.size());
  Response& message = *Response::default_instance().New(&arena);
  Describe(plan, request, result, message);
  std::array<Buffer, 2> storage = std::move(result.storage);

  const bool shared = request.encoding() == v1::ENCODING_SHARED_BUFFER;
  const size_t size = message.ByteSizeLong();
  const size_t buffer_bytes = shared ? storage[0].size() + storage[1].size() : 0;
  if (size + buffer_bytes + 2 * Buffer::kAlignment > kMaxOutputBytes) {
    return LimitError("max-response-bytes", "the response's size", kMaxOutputBytes);
  }
  if (!shared) {
    ToByteBuffer(message).Swap(&response);
    return absl::OkStatus();
  }
  std::vector<grpc::Slice> slices = {SerializeHead(message, size, buffer_bytes)};
  for (Buffer& buffer : storage) {
    if (buffer.size() > 0) slices.push_back(ToSlice(std::move(buffer)));
  }
  grpc::ByteBuffer(slices.data(), slices.size()).Swap(&response);
  return absl::OkStatus();
}

grpc::ByteBuffer ErrorResponse(const absl::Status& status) {
  Response message;
  *message.mutable_error() = ErrorOf(status);
  return ToByteBuffer(message);
}

}  // namespace exparse

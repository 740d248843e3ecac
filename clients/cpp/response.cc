#include "clients/cpp/response.h"

#include <algorithm>

#include "core/assemble/arena.h"
#include "core/assemble/part_writer.h"
#include "core/decode/wire.h"
#include "core/error.h"
#include "transport/slices.h"

namespace exparse {
namespace {

absl::Status Damaged() {
  return absl::DataLossError("the server's response is not a valid ParseResponse");
}

}  // namespace

absl::StatusOr<Response> Response::Decode(const grpc::ByteBuffer& bytes) {
  // The one copy: tensors must be contiguous and aligned, and slices are neither.
  Response response;
  SliceReader input(bytes);
  Allowance unlimited(SIZE_MAX, nullptr);
  char* copy = response.bytes_.Extend<char>(input.remaining(), unlimited);
  if (copy == nullptr) return absl::ResourceExhaustedError("there is no memory for the response");
  input.Read(input.remaining(), copy);

  std::string_view head = response.bytes_.view();
  std::string_view buffer = head.substr(head.size());
  wire::Reader first(head, 0);
  if (first.Next() &&
      first.tag() == wire::Tag(v1::ParseResponse::kBufferStartFieldNumber, wire::kFixed32)) {
    const size_t start = std::min<size_t>(wire::Load<uint32_t>(first.bytes().data()), head.size());
    wire::Reader last(head.substr(start), 0);
    if (!last.Next()) return Damaged();
    buffer = last.bytes();
    head = head.substr(0, start);
  }

  google::protobuf::ArenaOptions arena_options;
  arena_options.start_block_size = arena_options.max_block_size = size_t{16} << 10;
  response.arena_ = std::make_unique<google::protobuf::Arena>(arena_options);
  response.message_ = v1::ParseResponse::default_instance().New(response.arena_.get());
  const v1::ParseResponse& message = *response.message_;
  if (!response.message_->ParseFromArray(head.data(), static_cast<int>(head.size())))
    return Damaged();
  if (message.has_error()) return ToStatus(message.error());

  response.infos_.reserve(static_cast<size_t>(message.outputs_size()));  // Tensors point into it.
  response.tensors_.reserve(response.infos_.capacity());
  for (const v1::Output& output : message.outputs()) {
    if (!response.AddTensor(output, buffer)) return Damaged();
    const bool compact = output.role() == v1::ROLE_INDICES && output.region().shape_size() == 1;
    if (compact && !response.ExpandIndices()) return Damaged();
  }
  return response;
}

bool Response::ExpandIndices() {
  Tensor& tensor = tensors_.back();
  const absl::Span<const int64_t> splits = tensor.values<int64_t>();
  if (tensors_.size() < 2 || splits.empty() || splits[0] != 0 ||
      !std::is_sorted(splits.begin(), splits.end()))
    return false;
  const size_t count = tensors_[tensors_.size() - 2].size();
  Allowance unlimited(SIZE_MAX, nullptr);
  auto* shape = indices_.emplace_back().Extend<int64_t>(2 + 2 * count, unlimited);
  if (shape == nullptr || static_cast<size_t>(splits.back()) != count) return false;
  shape[0] = splits.back();
  shape[1] = 2;
  WriteIndexPairs(splits, 0, shape + 2);
  tensor.shape = {shape, 2};
  tensor.content = indices_.back().view().substr(2 * sizeof(int64_t));
  return true;
}

bool Response::AddTensor(const v1::Output& output, std::string_view buffer) {
  const v1::TensorRegion& region = output.region();
  const auto inside = [&](size_t offset, size_t size) {
    return offset <= buffer.size() && size <= buffer.size() - offset;
  };
  if (!output.has_region() || !inside(region.offset(), region.size())) return false;
  infos_.push_back({output.name(), output.has_feature() ? output.feature() : output.name(),
                    output.section(), output.role(), region.dtype()});
  Tensor& tensor = tensors_.emplace_back();
  tensor = {&infos_.back(), region.shape(), buffer.substr(region.offset(), region.size()), nullptr};
  const size_t count = tensor.size();
  if (region.dtype() != v1::DATA_TYPE_STRING)
    return SaturatingMultiply(count, SizeOf(region.dtype())) == region.size();
  if (!inside(region.string_offsets(),
              SaturatingMultiply(SaturatingAdd(count, 1), sizeof(int32_t))))
    return false;
  tensor.string_offsets = reinterpret_cast<const int32_t*>(buffer.data() + region.string_offsets());
  return tensor.string_offsets[count] == static_cast<int64_t>(region.size());
}

}  // namespace exparse

#include "clients/cpp/response.h"

#include <algorithm>
#include <optional>

#include <utility>
#include "core/base/allowance.h"
#include "core/base/saturating.h"
#include "core/decode/wire.h"
#include "core/error.h"
#include "core/write/sparse_indices.h"
#include "transport/integer_widths.h"

namespace exparse {
namespace {

using Message = v1::ParseResponse;

// Calls visit(number, value, bytes) for each field that is a varint or has a length. Only one of
// the last two is then filled. False if the message is damaged, or once `visit` says false.
template <typename Visitor>
bool ForEachField(std::string_view message, Visitor visit) {
  const char* const end = message.data() + message.size();
  for (const char* p = message.data(); p != end;) {
    uint64_t tag = 0;
    uint64_t value = 0;
    if (!wire::ReadVarint(p, end, wire::kMaxVarintBytes, tag)) return false;
    const uint64_t type = tag & 7;
    if (type == wire::kFixed32 || type == wire::kFixed64) {
      value = type == wire::kFixed32 ? 4 : 8;
    } else if ((type != wire::kVarint && type != wire::kBytes) ||
               !wire::ReadVarint(p, end, wire::kMaxVarintBytes, value)) {
      return false;
    }
    const size_t size = type == wire::kVarint ? 0 : value;
    if (size > static_cast<size_t>(end - p) || !visit(tag >> 3, value, std::string_view(p, size)))
      return false;
    p += size;
  }
  return true;
}

}  // namespace

// A v1::TensorRegion.
struct Response::Place {
  size_t first_dim = 0;  // In `dims_`.
  size_t rank = 0;
  size_t offset = 0;
  size_t size = 0;
  size_t string_offsets = 0;
  DType stored = v1::DATA_TYPE_UNSPECIFIED;
};

absl::StatusOr<Response> Response::Decode(Buffer bytes) {
  absl::StatusOr<Response> response = View(bytes.view());
  if (response.ok()) response->owned_ = std::move(bytes);
  return response;
}

absl::StatusOr<Response> Response::View(std::string_view bytes) {
  Response response;
  response.bytes_ = bytes;
  if (!response.Read())
    return absl::DataLossError("the server's response is not a valid ParseResponse");
  if (response.message_.has_error()) return ToStatus(response.message_.error());
  return response;
}

// Generated code would take longer over the outputs than the server does over a small batch. It
// reads the other fields.
bool Response::Read() {
  head_ = bytes_;
  buffer_ = bytes_.substr(bytes_.size());
  wire::Reader first(bytes_, {0});
  if (first.Next() && first.tag() == wire::Tag(Message::kBufferStartFieldNumber, wire::kFixed32)) {
    head_ = bytes_.substr(0, wire::Load<uint32_t>(first.bytes().data()));
    wire::Reader last(bytes_.substr(head_.size()), {0});
    if (!last.Next()) return false;
    buffer_ = last.bytes();
  }

  std::string others;
  std::vector<std::string_view> outputs;
  const char* start = head_.data();
  const auto sort = [&](uint64_t number, uint64_t, std::string_view field) {
    const char* const end = field.data() + field.size();
    if (number == Message::kOutputsFieldNumber) {
      outputs.push_back(field);
    } else if (number != Message::kPaddingFieldNumber) {
      others.append(start, end);
    }
    start = end;
    return true;
  };
  if (head_.empty() || !ForEachField(head_, sort) || !message_.ParseFromString(others))
    return false;

  // Tensors point into the vectors, which must therefore be whole first.
  std::vector<Place> places(outputs.size());
  infos_.resize(outputs.size());
  dims_.reserve(2 * outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!ReadOutput(outputs[i], infos_[i], places[i])) return false;
  }
  tensors_.reserve(outputs.size());
  // Regions do not overlap, so the work on them is bounded by the buffer.
  size_t unclaimed = buffer_.size();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!AddTensor(infos_[i], places[i], unclaimed)) return false;
    if (infos_[i].role == v1::ROLE_INDICES && places[i].rank == 1 && !ExpandIndices()) return false;
  }
  return true;
}

bool Response::ReadOutput(std::string_view output, TensorInfo& info, Place& place) {
  using Region = v1::TensorRegion;
  place.first_dim = dims_.size();
  const auto read_region = [&](uint64_t number, uint64_t value, std::string_view bytes) {
    if (number == Region::kDtypeFieldNumber) info.dtype = static_cast<DType>(value & INT32_MAX);
    if (number == Region::kOffsetFieldNumber) place.offset = value;
    if (number == Region::kSizeFieldNumber) place.size = value;
    if (number == Region::kStringOffsetsFieldNumber) place.string_offsets = value;
    if (number == Region::kStoredDtypeFieldNumber)
      place.stored = static_cast<DType>(value & INT32_MAX);
    if (number != Region::kShapeFieldNumber) return true;
    const char* const end = bytes.data() + bytes.size();
    for (const char* p = bytes.data(); p != end; ++place.rank) {
      if (!wire::ReadVarint(p, end, wire::kMaxVarintBytes, value) || value > INT64_MAX)
        return false;
      dims_.push_back(static_cast<int64_t>(value));
    }
    return true;
  };
  std::optional<std::string_view> feature;
  const bool valid =
      ForEachField(output, [&](uint64_t number, uint64_t value, std::string_view bytes) {
        if (number == v1::Output::kNameFieldNumber) info.name = bytes;
        if (number == v1::Output::kFeatureFieldNumber) feature = bytes;
        if (number == v1::Output::kSectionFieldNumber)
          info.section = static_cast<v1::Section>(value & INT32_MAX);
        if (number == v1::Output::kRoleFieldNumber)
          info.role = static_cast<v1::Role>(value & INT32_MAX);
        return number != v1::Output::kRegionFieldNumber || ForEachField(bytes, read_region);
      });
  info.feature = feature.value_or(info.name);
  return valid;
}

bool Response::Widen(DType stored, size_t count) {
  Tensor& tensor = tensors_.back();
  Allowance unlimited;
  Meter meter(unlimited);
  Buffer& wide = expanded_.emplace_back();
  char* const out = wide.Extend<char>(count * SizeOf(tensor.info->dtype), unlimited);
  return out != nullptr && ConvertIntegers(stored, std::exchange(tensor.content, wide.view()),
                                           tensor.info->dtype, out, meter);
}

bool Response::ExpandIndices() {
  Tensor& tensor = tensors_.back();
  if (tensor.info->dtype != v1::DATA_TYPE_INT64) return false;
  const absl::Span<const int64_t> splits = tensor.values<int64_t>();
  if (tensors_.size() < 2 || splits.empty() || splits[0] != 0 ||
      !std::is_sorted(splits.begin(), splits.end()))
    return false;
  const size_t count = tensors_[tensors_.size() - 2].size();
  if (static_cast<size_t>(splits.back()) != count ||
      tensors_[tensors_.size() - 2].info->role != v1::ROLE_VALUES) {
    return false;
  }
  Allowance unlimited;
  auto* shape = expanded_.emplace_back().Extend<int64_t>(2 + 2 * count, unlimited);
  if (shape == nullptr) return false;
  shape[0] = splits.back();
  shape[1] = 2;
  Meter meter(unlimited);
  if (!WriteIndexPairs(Level::Of(splits), 0, shape + 2, meter)) return false;
  tensor.shape = {shape, 2};
  tensor.content = expanded_.back().view().substr(2 * sizeof(int64_t));
  return true;
}

bool Response::AddTensor(const TensorInfo& info, const Place& place, size_t& unclaimed) {
  const auto claim = [&](size_t offset, size_t size, size_t alignment) {
    if (offset > buffer_.size() || size > std::min(buffer_.size() - offset, unclaimed))
      return false;
    unclaimed -= size;
    return reinterpret_cast<uintptr_t>(buffer_.data() + offset) % alignment == 0;
  };
  const bool is_string = info.dtype == v1::DATA_TYPE_STRING;
  const DType stored = place.stored == v1::DATA_TYPE_UNSPECIFIED ? info.dtype : place.stored;
  if (info.dtype == v1::DATA_TYPE_UNSPECIFIED || !v1::DataType_IsValid(info.dtype) ||
      !v1::DataType_IsValid(stored) ||
      (stored != info.dtype &&
       !(IsInteger(stored) && IsInteger(info.dtype) && SizeOf(stored) < SizeOf(info.dtype))) ||
      !claim(place.offset, place.size, SizeOf(stored))) {
    return false;
  }
  Tensor& tensor = tensors_.emplace_back();
  tensor = {&info, absl::MakeConstSpan(dims_).subspan(place.first_dim, place.rank),
            buffer_.substr(place.offset, place.size), nullptr};
  size_t count = 1;
  for (const int64_t dim : tensor.shape)
    count = SaturatingMultiply(count, static_cast<size_t>(dim));
  if (!is_string)
    return SaturatingMultiply(count, SizeOf(stored)) == place.size &&
           (stored == info.dtype || Widen(stored, count));

  const size_t offset_bytes = SaturatingMultiply(SaturatingAdd(count, 1), sizeof(int32_t));
  if (!claim(place.string_offsets, offset_bytes, sizeof(int32_t))) return false;
  const auto* offsets = reinterpret_cast<const int32_t*>(buffer_.data() + place.string_offsets);
  tensor.string_offsets = offsets;
  int falls = 0;  // With no early exit, the loop takes whole vectors.
  for (size_t i = 0; i < count; ++i) falls |= offsets[i + 1] < offsets[i];
  return falls == 0 && offsets[0] == 0 && offsets[count] == static_cast<int64_t>(place.size);
}

}  // namespace exparse

#include "core/decode/serialized_tensor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/saturating.h"
#include "core/decode/cell.h"
#include "core/decode/wire.h"

namespace exparse {
namespace {

// TensorFlow's highest is in the thirties.
constexpr uint64_t kHighestDType = 63;

uint64_t VarintIn(std::string_view field) {
  uint64_t value = 0;
  const char* p = field.data();
  wire::ReadVarint(p, p + field.size(), wire::kMaxVarintBytes, value);
  return value;
}

}  // namespace

template <typename Visitor>
bool SerializedTensor::ForEachListed(Meter& meter, Visitor visit) const {
  const auto dtype = static_cast<DType>(dtype_);
  const size_t width = SizeOf(dtype);
  const bool is_varint = dtype != v1::DATA_TYPE_FLOAT32 && dtype != v1::DATA_TYPE_FLOAT64;
  wire::Reader fields(bytes_, {1, &meter});
  while (fields.Next()) {
    if (static_cast<int>(fields.tag() >> 3) != TypedValuesField(dtype)) continue;
    if (dtype == v1::DATA_TYPE_STRING) {
      if ((fields.tag() & 7) != wire::kBytes || !visit(fields.bytes())) return false;
      continue;
    }
    // A packed run and one unpacked value look alike.
    const char* const end = fields.bytes().data() + fields.bytes().size();
    for (const char* p = fields.bytes().data(); p != end;) {
      uint64_t bits = 0;
      if (is_varint ? !wire::ReadVarint(p, end, wire::kMaxVarintBytes, bits)
                    : static_cast<size_t>(end - p) < width)
        return false;
      if (dtype == v1::DATA_TYPE_BOOL) bits = bits != 0 ? 1 : 0;
      const char* element =
          is_varint ? reinterpret_cast<const char*>(&bits) : std::exchange(p, p + width);
      if (!meter.Spend(Meter::kStep) || !visit(std::string_view(element, width))) return false;
    }
  }
  return !fields.damage();
}

bool SerializedTensor::ReadShape(std::string_view shape, Meter& meter) {
  wire::Reader dims(shape, {1, &meter});
  while (dims.Next()) {
    // The only other field says that the rank is unknown.
    if (dims.tag() != wire::kField2 || rank_ == dims_.size()) return false;
    int64_t& size = dims_[rank_++];
    wire::Reader fields(dims.bytes(), {1, &meter});
    while (fields.Next()) {
      if (fields.tag() == wire::Tag(1, wire::kVarint))
        size = static_cast<int64_t>(VarintIn(fields.bytes()));
    }
    if (fields.damage() || size < 0) return false;
  }
  return !dims.damage();
}

std::optional<SerializedTensor> SerializedTensor::Read(std::string_view bytes, Meter& meter) {
  using Fields = v1::Tensor;
  SerializedTensor tensor;
  tensor.bytes_ = bytes;
  wire::Reader fields(bytes, {1, &meter});
  while (fields.Next()) {
    if (fields.tag() == wire::Tag(Fields::kDtypeFieldNumber, wire::kVarint)) {
      if (VarintIn(fields.bytes()) > kHighestDType) return std::nullopt;
      tensor.dtype_ = static_cast<int>(VarintIn(fields.bytes()));
    } else if (fields.tag() == wire::Tag(Fields::kTensorShapeFieldNumber, wire::kBytes)) {
      if (!tensor.ReadShape(fields.bytes(), meter)) return std::nullopt;
    } else if (fields.tag() == wire::Tag(Fields::kTensorContentFieldNumber, wire::kBytes)) {
      tensor.content_ = fields.bytes();
    }
  }
  if (fields.damage() || tensor.dtype_ == 0) return std::nullopt;
  if (!v1::DataType_IsValid(tensor.dtype_)) return tensor;

  size_t count = 1;
  for (const int64_t dim : tensor.shape())
    count = SaturatingMultiply(count, static_cast<size_t>(dim));
  const auto dtype = static_cast<DType>(tensor.dtype_);
  size_t listed = 0;
  const bool whole =
      tensor.content_.empty()
          ? tensor.ForEachListed(meter, [&](std::string_view) { return ++listed <= count; })
          : dtype != v1::DATA_TYPE_STRING &&
                tensor.content_.size() == SaturatingMultiply(count, SizeOf(dtype));
  tensor.implied_ = tensor.content_.empty() ? count - std::min(count, listed) : 0;
  if (tensor.implied_ > kMaxOutputBytes / SizeOf(dtype)) return std::nullopt;
  return whole ? std::optional(tensor) : std::nullopt;
}

std::string SerializedTensor::Describe() const {
  const std::string type = v1::DataType_IsValid(dtype_)
                               ? DTypeName(static_cast<DType>(dtype_))
                               : absl::StrCat("TensorFlow's dtype ", dtype_);
  return absl::StrCat(type, " [", absl::StrJoin(shape(), ", "), "]");
}

bool SerializedTensor::AppendTo(Buffer& out, Meter& meter) const {
  const auto append = [&](std::string_view bytes) {
    if (dtype_ == v1::DATA_TYPE_STRING)
      return out.Append(StringRef{bytes.data(), bytes.size()}, meter.allowance());
    char* to = out.Extend<char>(bytes.size(), meter.allowance());
    return to != nullptr && meter.Copy(to, bytes.data(), bytes.size());
  };
  if (!content_.empty()) return append(content_);
  const size_t start = out.size();
  if (!ForEachListed(meter, append)) return false;
  if (implied_ == 0) return true;
  const bool is_string = dtype_ == v1::DATA_TYPE_STRING;
  const size_t width = WidthOf(static_cast<DType>(dtype_));
  const bool has_none = out.size() == start;
  if (has_none && !append({kNothing.data(), is_string ? 0 : width})) return false;
  const std::string last(out.end() - width, width);
  const size_t bytes = (implied_ - (has_none ? 1 : 0)) * width;
  char* const rest = out.Extend<char>(bytes, meter.allowance());
  return rest != nullptr && Repeat(last, bytes, rest, meter);
}

std::optional<Fault> CheckTensor(const Program& program, const Program::Input& input,
                                 const std::optional<SerializedTensor>& tensor, size_t index,
                                 size_t strings) {
  Fault fault{.reason = v1::REASON_DTYPE, .found = index, .damage = {kSerializedTensor}};
  if (!tensor || tensor->dtype() != input.dtype) return fault;
  const absl::Span<const int64_t> shape = tensor->shape();
  const absl::Span<const int64_t> block = program.features()[input.feature].inner_shape;
  const bool fits =
      input.exact && strings > 1
          ? !block.empty() && std::cmp_equal(strings, block[0]) && shape == block.subspan(1)
          : shape == block || (!input.exact && !shape.empty() && shape.subspan(1) == block);
  fault.reason = v1::REASON_SHAPE;
  return fits ? std::nullopt : std::optional(fault);
}

}  // namespace exparse

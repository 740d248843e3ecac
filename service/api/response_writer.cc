#include "service/api/response_writer.h"

#include <string>
#include <utility>

#include "core/base/allowance.h"
#include "core/error.h"
#include "core/parse_options.h"
#include "service/api/narrow_tensors.h"

namespace exparse {
namespace {

using ParseResponse = v1::ParseResponse;

template <typename T>
std::string_view BytesOf(const T* data, size_t count) {
  return {reinterpret_cast<const char*>(data), count * sizeof(T)};
}

// Measures what describe(encoder) gives, takes the memory, and writes it.
template <typename Describe>
absl::StatusOr<Reply> Encode(Reply reply, Work& work, Describe describe) {
  Encoder<false> measured(work.meter());
  describe(measured);
  if (measured.size() > kMaxOutputBytes)
    return LimitError("max-response-bytes", "the response's size", kMaxOutputBytes);
  // A front needs a little of its own for each piece.
  constexpr size_t kBytesPerPiece = 128;
  const size_t piece_bytes = (2 * measured.views() + 1) * kBytesPerPiece;
  if (!work.allowance().Take(piece_bytes) ||
      reply.written.Extend<char>(measured.copied(), work.allowance()) == nullptr) {
    return WhyStopped(work.allowance());
  }
  Encoder<true> encoder(work.meter(), reply);
  describe(encoder);
  if (work.allowance().cancelled()) return WhyStopped(work.allowance());
  encoder.Flush();
  work.Keep(reply.written.capacity() + piece_bytes, reply.memory);
  return reply;
}

template <typename Encoder>
void DescribeNumbers(const Tensor& tensor, Encoder& out) {
  VisitNumeric(tensor.info->dtype, [&]<typename T>(T) {
    const int field = TypedValuesField(tensor.info->dtype);
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
      out.Header(field, tensor.content.size());
      out.View(tensor.content);
    } else {
      using Integer = std::conditional_t<std::is_integral_v<T>, T, uint16_t>;
      out.Nested(field, [&](auto& run) {
        for (size_t at = 0; at < tensor.content.size() && run.Spend(2); at += sizeof(T))
          run.Varint(static_cast<uint64_t>(wire::Load<Integer>(&tensor.content[at])));
      });
    }
  });
}

template <typename Encoder>
void DescribeTensor(const Tensor& tensor, v1::Encoding encoding, Encoder& out) {
  out.Number(v1::Tensor::kDtypeFieldNumber, tensor.info->dtype);
  out.Nested(v1::Tensor::kTensorShapeFieldNumber, [&](auto& shape) {
    for (const int64_t size : tensor.shape) {
      shape.Nested(v1::TensorShape::kDimFieldNumber, [&](auto& dim) {
        dim.Number(v1::TensorShape::Dim::kSizeFieldNumber, static_cast<uint64_t>(size));
      });
    }
  });
  const size_t count = tensor.size();
  if (tensor.string_offsets != nullptr && encoding != v1::ENCODING_UNSPECIFIED) {
    for (size_t i = 0; i < count && out.Spend(Meter::kStep); ++i)
      out.Bytes(v1::Tensor::kStringValFieldNumber, tensor.string(i));
    return;
  }
  if (!tensor.content.empty()) {
    if (encoding == v1::ENCODING_VALUES) return DescribeNumbers(tensor, out);
    out.Header(v1::Tensor::kTensorContentFieldNumber, tensor.content.size());
    out.View(tensor.content);
  }
  if (tensor.string_offsets == nullptr) return;
  out.Header(v1::Tensor::kStringOffsetsFieldNumber, (count + 1) * sizeof(int32_t));
  out.View(BytesOf(tensor.string_offsets, count + 1));
}

struct Storage {
  std::array<std::string_view, 2> buffers;  // A result's. They are sent end to end.
  std::vector<DType> stored;  // The type of each tensor's content, or empty if none is narrowed.
};

size_t OffsetIn(const Storage& storage, const void* data) {
  const auto from = [&](std::string_view buffer) {
    return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(buffer.data());
  };
  return from(storage.buffers[0]) <= storage.buffers[0].size()
             ? from(storage.buffers[0])
             : storage.buffers[0].size() + from(storage.buffers[1]);
}

template <typename Encoder>
void DescribeRegion(const Tensor& tensor, DType stored, const Storage& storage, Encoder& out) {
  using Region = v1::TensorRegion;
  out.Number(Region::kDtypeFieldNumber, tensor.info->dtype);
  out.Nested(Region::kShapeFieldNumber, [&](auto& shape) {
    for (const int64_t size : tensor.shape) shape.Varint(static_cast<uint64_t>(size));
  });
  out.Number(Region::kOffsetFieldNumber, OffsetIn(storage, tensor.content.data()));
  out.Number(Region::kSizeFieldNumber, tensor.content.size());
  if (tensor.string_offsets != nullptr)
    out.Number(Region::kStringOffsetsFieldNumber, OffsetIn(storage, tensor.string_offsets));
  if (stored != tensor.info->dtype) out.Number(Region::kStoredDtypeFieldNumber, stored);
}

template <typename Encoder>
void DescribeOutput(const Tensor& tensor, DType stored, v1::Encoding encoding,
                    const Storage& storage, Encoder& out) {
  using Output = v1::Output;
  const TensorInfo& info = *tensor.info;
  out.Bytes(Output::kNameFieldNumber, info.name);
  if (info.feature != info.name) out.Bytes(Output::kFeatureFieldNumber, info.feature);
  out.Number(Output::kSectionFieldNumber, info.section);
  out.Number(Output::kRoleFieldNumber, info.role);
  if (encoding == v1::ENCODING_SHARED_BUFFER) {
    out.Nested(Output::kRegionFieldNumber,
               [&](auto& inner) { DescribeRegion(tensor, stored, storage, inner); });
  } else {
    out.Nested(Output::kTensorFieldNumber,
               [&](auto& inner) { DescribeTensor(tensor, encoding, inner); });
  }
}

template <typename Encoder>
void DescribeCounts(int field, const std::vector<uint32_t>& counts, Encoder& out) {
  out.Nested(field, [&](auto& run) {
    for (size_t i = 0; i < counts.size() && run.Spend(1); ++i) run.Varint(counts[i]);
  });
}

// All but the shared buffer.
template <typename Encoder>
void DescribeResult(const v1::ParseRequest& request, const Result& result, const Storage& storage,
                    Encoder& out) {
  out.Bytes(ParseResponse::kConfigIdFieldNumber, result.plan->id());
  out.Bytes(ParseResponse::kKindFieldNumber, NameOf(result.plan->kind()));
  for (size_t i = 0; i < result.tensors.size(); ++i) {
    const Tensor& tensor = result.tensors[i];
    const DType stored = storage.stored.empty() ? tensor.info->dtype : storage.stored[i];
    if (!out.Spend(Meter::kStep)) return;
    out.Nested(ParseResponse::kOutputsFieldNumber, [&](auto& inner) {
      DescribeOutput(tensor, stored, request.encoding(), storage, inner);
    });
  }
  if (!result.valid.empty())
    out.Bytes(ParseResponse::kValidFieldNumber, BytesOf(result.valid.data(), result.valid.size()));
  for (const v1::Error& error : result.refusals.errors)
    out.Message(ParseResponse::kRecordErrorsFieldNumber, error);
  if (!request.statistics()) return;
  out.Nested(ParseResponse::kStatisticsFieldNumber, [&](auto& inner) {
    const Statistics& counts = result.statistics;
    DescribeCounts(v1::RecordStatistics::kFeaturesFieldNumber, counts.features_per_record, inner);
    DescribeCounts(v1::RecordStatistics::kValuesFieldNumber, counts.values_per_record, inner);
  });
}

// buffer_start, the result, padding, and the buffer, which starts at a multiple of its alignment.
// `result_bytes` is the size of what DescribeResult gives.
template <typename Encoder>
void DescribeSharedBuffer(const v1::ParseRequest& request, const Result& result,
                          const Storage& storage, size_t result_bytes, Encoder& out) {
  constexpr size_t kStartFieldBytes = 1 + sizeof(uint32_t);
  constexpr size_t kEmptyPaddingBytes = 2;
  constexpr std::array<char, Buffer::kAlignment> kZeros{};
  const size_t buffer_bytes = storage.buffers[0].size() + storage.buffers[1].size();
  const size_t buffer_header =
      1 + google::protobuf::io::CodedOutputStream::VarintSize64(buffer_bytes);
  const size_t unpadded = kStartFieldBytes + result_bytes + kEmptyPaddingBytes;
  const size_t padding = -(unpadded + buffer_header) % Buffer::kAlignment;
  const auto buffer_start = static_cast<uint32_t>(unpadded + padding);

  out.Tag(ParseResponse::kBufferStartFieldNumber, wire::kFixed32);
  out.Raw(BytesOf(&buffer_start, 1));
  DescribeResult(request, result, storage, out);
  out.Bytes(ParseResponse::kPaddingFieldNumber, {kZeros.data(), padding});
  out.Header(ParseResponse::kBufferFieldNumber, buffer_bytes);
  for (const std::string_view buffer : storage.buffers) out.View(buffer);
}

}  // namespace

absl::StatusOr<Reply> WriteParseResponse(const v1::ParseRequest& request, ParsedBatch& batch,
                                         Work& work) {
  Result& result = batch.result;
  Storage storage;
  if (request.narrow_integers() && request.encoding() == v1::ENCODING_SHARED_BUFFER &&
      !NarrowTensors(result, storage.stored, work.meter()))
    return WhyStopped(work.allowance());
  storage.buffers = {result.storage[0].view(), result.storage[1].view()};
  Reply reply;
  reply.tensors = std::move(result.storage);
  batch.memory.MoveTo(reply.memory, reply.tensors[0].capacity() + reply.tensors[1].capacity());
  if (request.encoding() != v1::ENCODING_SHARED_BUFFER) {
    return Encode(std::move(reply), work,
                  [&](auto& out) { DescribeResult(request, result, storage, out); });
  }
  Encoder<false> head(work.meter());
  DescribeResult(request, result, storage, head);
  return Encode(std::move(reply), work, [&](auto& out) {
    DescribeSharedBuffer(request, result, storage, head.size(), out);
  });
}

absl::StatusOr<Reply> WriteGetConfigResponse(const Plan& plan, Work& work) {
  if (!work.allowance().Take(plan.ConfigBytes())) return WhyStopped(work.allowance());
  const v1::Config config = plan.config();
  return Encode({}, work, [&](auto& out) {
    out.Bytes(v1::GetConfigResponse::kConfigIdFieldNumber, plan.id());
    out.Message(v1::GetConfigResponse::kConfigFieldNumber, config);
  });
}

absl::StatusOr<Reply> WriteMessage(const google::protobuf::MessageLite& message, Work& work) {
  const std::string bytes = message.SerializeAsString();
  return Encode({}, work, [&](auto& out) { out.Raw(bytes); });
}

}  // namespace exparse

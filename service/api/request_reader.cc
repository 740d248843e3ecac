#include "service/api/request_reader.h"

#include <algorithm>
#include <bit>

#include <utility>
#include "core/decode/wire.h"
#include "core/error.h"

namespace exparse {
namespace {

constexpr uint32_t BytesTag(int field) {
  return wire::Tag(static_cast<uint32_t>(field), wire::kBytes);
}

absl::Status Malformed() {
  return Refusal(v1::REASON_INVALID_REQUEST, "the request is not valid protobuf");
}

// Calls visit(tag, value) for each field. For a varint that is its value. For any other it is the
// number of bytes that follow in `input`, which `visit` may take or leave. The message ends where
// `rest` bytes remain.
template <typename Visitor>
absl::Status ForEachField(PieceReader& input, Meter& meter, Visitor visit, size_t rest = 0) {
  while (input.remaining() > rest) {
    if (!meter.Spend(2 * Meter::kStep)) return WhyStopped(meter.allowance());
    uint64_t tag = 0;
    uint64_t value = 0;
    if (!input.ReadVarint(tag) || tag >> 3 == 0 || tag > UINT32_MAX) return Malformed();
    const uint64_t type = tag & 7;
    if (type == wire::kFixed32 || type == wire::kFixed64) {
      value = type == wire::kFixed32 ? 4 : 8;
    } else if ((type != wire::kVarint && type != wire::kBytes) || !input.ReadVarint(value)) {
      return Malformed();
    }
    if (input.remaining() < rest || (type != wire::kVarint && value > input.remaining() - rest))
      return Malformed();
    const size_t after = input.remaining() - (type == wire::kVarint ? 0 : value);
    EXPARSE_RETURN_IF_ERROR(visit(static_cast<uint32_t>(tag), value));
    if (input.remaining() > after) input.Skip(input.remaining() - after);
  }
  return absl::OkStatus();
}

absl::Status Append(PieceReader& input, size_t size, Buffer& to, Meter& meter) {
  char* out = to.Extend<char>(size, meter.allowance());
  const auto read = [&](size_t first, size_t end) { input.Read(end - first, out + first); };
  return out != nullptr && meter.InSlices(size, 1, read) ? absl::OkStatus()
                                                         : WhyStopped(meter.allowance());
}

// A message that is given more than once is merged, as its bytes are when joined.
absl::Status AppendConfig(PieceReader& input, size_t size, const ServerOptions& limits,
                          Buffer& config, Meter& meter) {
  if (config.size() + size > limits.max_config_bytes)
    return LimitError("max-config-bytes", "the config's size", limits.max_config_bytes);
  return Append(input, size, config, meter);
}

constexpr size_t kMaxNameBytes = 1024;

absl::Status ReadName(PieceReader& input, size_t size, std::string& name) {
  if (size > kMaxNameBytes)
    return Refusal(v1::REASON_INVALID_REQUEST, "the text is too long for an ID or a name");
  name.resize(size);
  input.Read(size, name.data());
  return absl::OkStatus();
}

class ParseRequestReader {
 public:
  using Request = v1::ParseRequest;

  ParseRequestReader(Pieces message, const ServerOptions& limits, Meter& meter)
      : input_(message), limits_(limits), meter_(meter) {}

  absl::StatusOr<DecodedRequest> Read() {
    EXPARSE_RETURN_IF_ERROR(CheckRequestSize(input_.remaining(), limits_));
    EXPARSE_RETURN_IF_ERROR(ForEachField(input_, meter_, [this](uint32_t tag, uint64_t value) {
      return (tag & 7) == wire::kVarint ? ReadOption(tag >> 3, value) : ReadBytes(tag, value);
    }));
    if (!request_.config && !request_.header.has_config_id())
      return Refusal(v1::REASON_INVALID_REQUEST, "the request has neither config nor config_id");
    return std::move(request_);
  }

 private:
  absl::Status ReadOption(uint32_t number, uint64_t value) {
    Request& header = request_.header;
    switch (number) {
      case Request::kSingleFieldNumber: header.set_single(value != 0); break;
      case Request::kSkipBadRecordsFieldNumber: header.set_skip_bad_records(value != 0); break;
      case Request::kStatisticsFieldNumber: header.set_statistics(value != 0); break;
      case Request::kCompactIndicesFieldNumber: header.set_compact_indices(value != 0); break;
      case Request::kSmallestIndicesFieldNumber: header.set_smallest_indices(value != 0); break;
      case Request::kStepCountsFieldNumber: header.set_step_counts(value != 0); break;
      case Request::kNarrowIntegersFieldNumber: header.set_narrow_integers(value != 0); break;
      case Request::kEncodingFieldNumber:
        if (value > v1::Encoding_MAX)
          return Refusal(v1::REASON_INVALID_REQUEST, "the encoding is unknown");
        header.set_encoding(static_cast<v1::Encoding>(value));
        break;
      default: break;
    }
    return absl::OkStatus();
  }

  absl::Status ReadBytes(uint32_t tag, size_t size) {
    switch (tag) {
      case BytesTag(Request::kRecordsFieldNumber): return ReadRecord(size, /*is_name=*/false);
      case BytesTag(Request::kRecordNamesFieldNumber): return ReadRecord(size, /*is_name=*/true);
      case BytesTag(Request::kConfigFieldNumber):
      case BytesTag(Request::kConfigIdFieldNumber):
        SetHasContext(false);
        return ReadSource(tag, size);
      case BytesTag(Request::kWithContextFieldNumber):
        SetHasContext(true);
        return ForEachField(
            input_, meter_,
            [this](uint32_t inner, uint64_t bytes) { return ReadSource(inner, bytes); },
            input_.remaining() - size);
      default: return absl::OkStatus();
    }
  }

  // One member of a oneof replaces another.
  void SetHasContext(bool has_context) {
    if (std::exchange(request_.has_context, has_context) == has_context) return;
    request_.header.clear_config_id();
    request_.config.reset();
    request_.records.SetContext({});
  }

  // Reads a field of a SharedContext. A request has the same numbers for its config.
  absl::Status ReadSource(uint32_t tag, size_t size) {
    using Context = v1::SharedContext;
    switch (tag) {
      case BytesTag(Context::kConfigFieldNumber):
        request_.header.clear_config_id();
        if (!request_.config) request_.config.emplace();
        return AppendConfig(input_, size, limits_, *request_.config, meter_);
      case BytesTag(Context::kConfigIdFieldNumber):
        request_.config.reset();
        return ReadName(input_, size, *request_.header.mutable_config_id());
      case BytesTag(Context::kRecordFieldNumber): {
        std::string_view buffer;
        EXPARSE_RETURN_IF_ERROR(View(size, buffer));
        request_.records.SetContext(buffer.substr(0, size));
        return absl::OkStatus();
      }
      default: return absl::OkStatus();
    }
  }

  // Sets `buffer` to the next `size` bytes, and whatever can be read after them.
  absl::Status View(size_t size, std::string_view& buffer) {
    buffer = input_.contiguous();
    if (size <= buffer.size()) return absl::OkStatus();
    EXPARSE_RETURN_IF_ERROR(Gather(size));
    buffer = {request_.gathered.back().end() - size, size + kSlack};
    return absl::OkStatus();
  }

  absl::Status ReadRecord(size_t size, bool is_name) {
    RecordBatch& records = request_.records;
    const size_t count = is_name ? records.names().size() : records.size();
    if (count == limits_.max_records)
      return LimitError("max-records", "the number of records", limits_.max_records);
    // The batch's vectors double.
    if (std::has_single_bit(count) && !meter_.allowance().Take(count * sizeof(RecordBatch::Record)))
      return WhyStopped(meter_.allowance());

    std::string_view buffer;
    EXPARSE_RETURN_IF_ERROR(View(size, buffer));
    is_name ? records.AddName(buffer.substr(0, size)) : records.Add(buffer.substr(0, size), buffer);
    return absl::OkStatus();
  }

  // Copies the next `size` bytes to where they have slack after them.
  absl::Status Gather(size_t size) {
    constexpr size_t kBlockBytes = size_t{255} << 10;
    std::vector<Buffer>& blocks = request_.gathered;
    if (blocks.empty() || blocks.back().capacity() - blocks.back().size() <= size + kSlack) {
      const size_t bytes = std::max(size, std::min(kBlockBytes, input_.remaining())) + kSlack;
      if (!blocks.emplace_back().Reserve(bytes, meter_.allowance()))
        return WhyStopped(meter_.allowance());
    }
    return Append(input_, size, blocks.back(), meter_);
  }

  PieceReader input_;
  const ServerOptions& limits_;
  Meter& meter_;
  DecodedRequest request_;
};

}  // namespace

absl::Status CheckRequestSize(size_t bytes, const ServerOptions& limits) {
  if (bytes <= limits.max_request_bytes) return absl::OkStatus();
  return LimitError("max-request-bytes", "the request's size", limits.max_request_bytes);
}

absl::StatusOr<DecodedRequest> ReadParseRequest(Pieces message, const ServerOptions& limits,
                                                Meter& meter) {
  return ParseRequestReader(message, limits, meter).Read();
}

RequestLabels ReadRequestLabels(Pieces message, bool whole) {
  using Request = v1::ParseRequest;
  const Allowance::Poll enough = [whole] { return !whole; };  // After one slice of work.
  Allowance allowance(0, nullptr, &enough);
  Meter meter(allowance);
  PieceReader input(message);
  RequestLabels labels;
  const auto read = [&](uint32_t tag, size_t size) {
    std::string* label =
        tag == BytesTag(Request::kConfigIdFieldNumber) ? &labels.config_id : nullptr;
    if (tag == BytesTag(Request::kCallerFieldNumber)) label = &labels.caller;
    if (tag == BytesTag(Request::kTraceparentFieldNumber)) label = &labels.traceparent;
    return label == nullptr ? absl::OkStatus()
                            : ReadName(input, std::min(size, kMaxNameBytes), *label);
  };
  ForEachField(input, meter, [&](uint32_t tag, size_t size) {
    return tag == BytesTag(Request::kWithContextFieldNumber)
               ? ForEachField(input, meter, read, input.remaining() - size)
               : read(tag, size);
  }).IgnoreError();
  return labels;
}

absl::StatusOr<Buffer> ReadRegisterRequest(Pieces message, const ServerOptions& limits,
                                           Meter& meter) {
  PieceReader input(message);
  Buffer config;
  EXPARSE_RETURN_IF_ERROR(ForEachField(input, meter, [&](uint32_t tag, uint64_t size) {
    return tag == BytesTag(v1::RegisterConfigRequest::kConfigFieldNumber)
               ? AppendConfig(input, size, limits, config, meter)
               : absl::OkStatus();
  }));
  return config;
}

absl::StatusOr<std::string> ReadNameRequest(Pieces message, Meter& meter) {
  PieceReader input(message);
  std::string name;
  EXPARSE_RETURN_IF_ERROR(ForEachField(input, meter, [&](uint32_t tag, uint64_t size) {
    return tag == wire::kField1 ? ReadName(input, size, name) : absl::OkStatus();
  }));
  return name;
}

}  // namespace exparse

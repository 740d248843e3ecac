#include "service/request_reader.h"

#include <algorithm>

#include "core/decode/wire.h"
#include "core/error.h"

namespace exparse {
namespace {

using Request = v1::ParseRequest;

constexpr uint32_t BytesTag(int field) {
  return wire::Tag(static_cast<uint32_t>(field), wire::kBytes);
}

constexpr size_t kGatherBlockBytes = size_t{255} << 10;
constexpr size_t kMaxIdBytes = 1024;

absl::Status Malformed() {
  return Refusal(v1::REASON_INVALID_REQUEST, "the request is not valid protobuf");
}

absl::Status ConfigTooLarge(const ServerOptions& limits) {
  return LimitError("max-config-bytes", "the config's size", limits.max_config_bytes);
}

}  // namespace

absl::Status RequestReader::Read(const grpc::ByteBuffer& message, const ServerOptions& limits,
                                 Allowance& allowance) {
  Clear();
  input_.emplace(message);
  if (input_->remaining() > limits.max_request_bytes) {
    return LimitError("max-request-bytes", "the request's size", limits.max_request_bytes);
  }
  while (input_->remaining() > 0) EXPARSE_RETURN_IF_ERROR(ReadField(limits, allowance));
  if (!config_ && !header_.has_config_id()) {
    return Refusal(v1::REASON_INVALID_REQUEST, "the request has neither config nor config_id");
  }
  return absl::OkStatus();
}

void RequestReader::Clear() {
  // The views of a huge batch are not worth keeping room for.
  constexpr size_t kMaxKeptRecords = 65536;
  if (std::max(records_.size(), records_.names().size()) > kMaxKeptRecords) records_ = {};
  records_.Clear();
  header_.Clear();
  config_.reset();
  gathered_.clear();
  input_.reset();
}

absl::Status RequestReader::ReadField(const ServerOptions& limits, Allowance& allowance) {
  uint64_t tag = 0;
  uint64_t value = 0;
  if (!input_->ReadVarint(tag) || tag >> 3 == 0) return Malformed();
  const uint64_t type = tag & 7;
  if (type == wire::kFixed32 || type == wire::kFixed64) {
    value = type == wire::kFixed32 ? 4 : 8;
  } else if ((type != wire::kVarint && type != wire::kBytes) || !input_->ReadVarint(value)) {
    return Malformed();
  }
  if (type != wire::kVarint) {
    return value > input_->remaining() ? Malformed()
                                       : ReadBytesField(tag, value, limits, allowance);
  }
  switch (tag >> 3) {
    case Request::kSingleFieldNumber: header_.set_single(value != 0); break;
    case Request::kSkipBadRecordsFieldNumber: header_.set_skip_bad_records(value != 0); break;
    case Request::kStatisticsFieldNumber: header_.set_statistics(value != 0); break;
    case Request::kCompactIndicesFieldNumber: header_.set_compact_indices(value != 0); break;
    case Request::kEncodingFieldNumber:
      if (value > v1::Encoding_MAX)
        return Refusal(v1::REASON_INVALID_REQUEST, "the encoding is unknown");
      header_.set_encoding(static_cast<v1::Encoding>(value));
      break;
    default: break;
  }
  return absl::OkStatus();
}

absl::Status RequestReader::ReadBytesField(uint64_t tag, size_t size, const ServerOptions& limits,
                                           Allowance& allowance) {
  const bool is_record = tag == BytesTag(Request::kRecordsFieldNumber);
  if (is_record || tag == BytesTag(Request::kRecordNamesFieldNumber)) {
    if ((is_record ? records_.size() : records_.names().size()) == limits.max_records) {
      return LimitError("max-records", "the number of records", limits.max_records);
    }
    const std::optional<std::string_view> buffer = Take(size, allowance);
    if (!buffer)
      return OverloadError("memory-budget", "too little memory is free for this request");
    is_record ? records_.Add(buffer->substr(0, size), *buffer)
              : records_.AddName(buffer->substr(0, size));
  } else if (tag == BytesTag(Request::kConfigFieldNumber)) {
    std::string& config = config_ ? *config_ : config_.emplace();  // A repeated message merges.
    if (config.size() + size > limits.max_config_bytes) return ConfigTooLarge(limits);
    config.resize(config.size() + size);
    input_->Read(size, config.data() + config.size() - size);
  } else if (tag == BytesTag(Request::kConfigIdFieldNumber)) {
    if (size > kMaxIdBytes)
      return Refusal(v1::REASON_INVALID_REQUEST, "config_id is too long for an ID or a name");
    config_.reset();
    header_.mutable_config_id()->resize(size);
    input_->Read(size, header_.mutable_config_id()->data());
  } else {
    input_->Skip(size);
  }
  return absl::OkStatus();
}

std::optional<std::string_view> RequestReader::Take(size_t size, Allowance& allowance) {
  if (const std::string_view slice = input_->contiguous(); size <= slice.size()) {
    input_->Skip(size);
    return slice;
  }
  if (gathered_.empty() || gathered_.back().capacity() - gathered_.back().size() < size + kSlack) {
    if (!gathered_.emplace_back().Reserve(std::max(size + kSlack, kGatherBlockBytes), allowance))
      return std::nullopt;
  }
  Buffer& block = gathered_.back();
  char* start = block.end();
  input_->Read(size, start);
  block.Resize(block.size() + size);
  return std::string_view(start, size + kSlack);
}

absl::StatusOr<std::string> ReadRegisterRequest(const grpc::ByteBuffer& message,
                                                const ServerOptions& limits) {
  constexpr size_t kFieldHeaderBytes = 6;
  if (message.Length() > limits.max_config_bytes + kFieldHeaderBytes) return ConfigTooLarge(limits);
  const std::string bytes = ToString(message);
  std::string config;
  const wire::Damage damage =
      wire::ForEach(bytes, BytesTag(v1::RegisterConfigRequest::kConfigFieldNumber), 0,
                    [&](std::string_view part) {
                      config += part;
                      return wire::Damage();
                    });
  if (damage) return Malformed();
  if (config.size() > limits.max_config_bytes) return ConfigTooLarge(limits);
  return config;
}

}  // namespace exparse

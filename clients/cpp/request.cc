#include "clients/cpp/request.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "clients/cpp/request_pieces.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/encode/varints.h"
#include "core/error.h"
#include "core/parse_options.h"
#include "exparse/v1/service.pb.h"
#include "google/protobuf/unknown_field_set.h"
#include "transport/channel.h"
#include "transport/piece_reader.h"
#include "transport/slices.h"

namespace exparse {
namespace {

grpc::Slice IdField(const std::string& id) {
  v1::ParseRequest request;
  request.set_config_id(id);
  return {request.SerializeAsString()};
}

// The tag and length of a `with_context` field that holds `field`.
grpc::Slice HeaderAround(const grpc::Slice& field) {
  std::array<char, kMaxFieldHeader> bytes{};
  char* const end = bytes.data() + bytes.size();
  return {
      std::string(PrependHeader(wire::Tag(v1::ParseRequest::kWithContextFieldNumber, wire::kBytes),
                                field.size(), end),
                  end)};
}

absl::Status CheckSize(size_t request_bytes) {
  if (request_bytes <= kMaxOutputBytes) return absl::OkStatus();
  return LimitError("max-request-bytes", "the request's size", kMaxOutputBytes);
}

}  // namespace

absl::Status CheckMetadata(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (key.empty() ||
        key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
        !(key.ends_with("-bin") || std::ranges::all_of(value, absl::ascii_isprint)))
      return Refusal(v1::REASON_INVALID_REQUEST,
                     "gRPC cannot carry the metadata " + Quote(key) +
                         "; its key must be in lower case, and its value printable ASCII");
  }
  return absl::OkStatus();
}

ConfigRef::ConfigRef(const v1::Config& config) {
  v1::ParseRequest request;
  *request.mutable_config() = config;
  fields_->config = grpc::Slice(request.SerializeAsString());
  // An invalid config never succeeds, so it is always sent whole, and the server
  // says what is wrong with it.
  if (const absl::StatusOr<v1::Config> canonical = Canonicalize(config); canonical.ok()) {
    fields_->id = IdField(ConfigId(*canonical));
  }
}

ConfigRef::ConfigRef(const std::string& name_or_id) { fields_->id = IdField(name_or_id); }

absl::StatusOr<Request> Request::View(ConfigRef config, const RecordBatch& records,
                                      const CallOptions& options, const Metadata& of_client) {
  EXPARSE_RETURN_IF_ERROR(CheckMetadata(options.metadata));
  v1::ParseRequest header;
  header.set_single(options.single);
  header.set_skip_bad_records(options.skip_bad_records);
  header.set_statistics(options.statistics);
  header.set_compact_indices(true);
  header.set_smallest_indices(true);
  header.set_encoding(v1::ENCODING_SHARED_BUFFER);

  Request request(std::move(config));
  request.metadata_ = options.metadata;
  for (const auto& entry : of_client) {
    if (std::ranges::count(options.metadata, entry.first, &Metadata::value_type::first) == 0)
      request.metadata_.push_back(entry);
  }
  v1::ParseRequest labels;
  for (const auto& [key, value] : request.metadata_) {
    if (key == kCallerMetadata) labels.set_caller(value);
    if (key == kTraceparentMetadata) labels.set_traceparent(value);
  }
  request.labels_ = grpc::Slice(labels.SerializeAsString());
  request.options_ = header.SerializeAsString();
  request.records_ = std::make_shared<const RequestPieces>(records);
  EXPARSE_RETURN_IF_ERROR(
      CheckSize(TotalBytes(request.records_->pieces) + records.context().size()));
  if (records.context().empty()) return request;
  v1::ParseRequest context;
  context.mutable_with_context()->set_record(std::string(records.context()));
  request.context_ = grpc::Slice(context.SerializeAsString());
  request.context_bytes_ = records.context().size();
  request.before_config_ = HeaderAround(request.config_.fields_->config);
  request.before_id_ = HeaderAround(request.config_.fields_->id);
  return request;
}

absl::Status Request::CopyRecords() {
  return records_ == nullptr ? absl::OkStatus() : SetBody(*records_);
}

absl::Status Request::SetBody(const RequestPieces& records) {
  PieceReader pieces(records.pieces);
  EXPARSE_RETURN_IF_ERROR(CheckSize(pieces.remaining()));
  Allowance unlimited;
  Buffer body;
  char* out = body.Extend<char>(options_.size() + pieces.remaining(), unlimited);
  if (out == nullptr) return absl::ResourceExhaustedError("there is no memory for the request");
  pieces.Read(pieces.remaining(), std::copy(options_.begin(), options_.end(), out));
  body_ = ToSlice(std::move(body));
  records_.reset();
  return absl::OkStatus();
}

absl::Status Request::JoinContext() {
  if (!has_context()) return absl::OkStatus();
  EXPARSE_RETURN_IF_ERROR(CopyRecords());
  RecordBatch records;
  for (wire::Reader fields(ViewOf(body_).substr(options_.size()), {0}); fields.Next();)
    fields.tag() >> 3 == v1::ParseRequest::kRecordsFieldNumber ? records.Add(fields.bytes())
                                                               : records.AddName(fields.bytes());
  std::string_view context = ViewOf(context_).substr(context_.size() - context_bytes_);
  // A record's bytes could complete a context that is cut short. None can mend a zero tag.
  if (!google::protobuf::UnknownFieldSet().ParseFromArray(context.data(),
                                                          static_cast<int>(context.size())))
    context = std::string_view("\0", 1);
  EXPARSE_RETURN_IF_ERROR(SetBody(RequestPieces(records, context)));
  context_ = before_config_ = before_id_ = grpc::Slice();
  return absl::OkStatus();
}

std::array<const grpc::Slice*, 4> Request::Source(bool with_config) const {
  const ConfigRef::Fields& fields = *config_.fields_;
  const bool by_id = !can_send_config() || (!with_config && fields.id.size() > 0 &&
                                            fields.server_has_it.load(std::memory_order_relaxed));
  return {&labels_, by_id ? &before_id_ : &before_config_, by_id ? &fields.id : &fields.config,
          &context_};
}

std::vector<std::string_view> Request::Pieces(bool with_config) const {
  std::vector<std::string_view> pieces;
  for (const grpc::Slice* field : Source(with_config)) pieces.push_back(ViewOf(*field));
  pieces.push_back(records_ ? options_ : ViewOf(body_));
  if (records_) pieces.insert(pieces.end(), records_->pieces.begin(), records_->pieces.end());
  return pieces;
}

grpc::ByteBuffer Request::Bytes(bool with_config) const {
  // Through shared memory, narrowing and widening would take longer than the copies that they save.
  static const grpc::Slice* const narrow = [] {
    v1::ParseRequest request;
    request.set_narrow_integers(true);
    return new grpc::Slice(request.SerializeAsString());
  }();
  absl::InlinedVector<grpc::Slice, 6> slices = {*narrow};
  for (const grpc::Slice* field : Source(with_config)) {
    if (field->size() > 0) slices.push_back(*field);
  }
  slices.push_back(body_);
  return {slices.data(), slices.size()};
}

// A race between threads only changes the count a little.
void Request::NoteMiss() const {
  constexpr int kMostResends = 1024;
  ConfigRef::Fields& fields = *config_.fields_;
  if (fields.resends_left > 0) return;
  const int resends = fields.resends_per_miss;
  fields.resends_left = resends;
  fields.resends_per_miss = std::min(2 * resends, kMostResends);
}

bool Request::TakeResend() const {
  std::atomic<int>& left = config_.fields_->resends_left;
  return left > 0 && left-- > 0;
}

}  // namespace exparse

#include "clients/cpp/request.h"

#include <algorithm>
#include <array>

#include "clients/cpp/request_pieces.h"
#include "core/base/allowance.h"
#include "core/config/canonical.h"
#include "core/error.h"
#include "core/parse_options.h"
#include "exparse/v1/service.pb.h"
#include "transport/piece_reader.h"
#include "transport/slices.h"

namespace exparse {
namespace {

grpc::Slice IdField(const std::string& id) {
  v1::ParseRequest request;
  request.set_config_id(id);
  return {request.SerializeAsString()};
}

}  // namespace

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
                                      const CallOptions& options) {
  v1::ParseRequest header;
  header.set_single(options.single);
  header.set_skip_bad_records(options.skip_bad_records);
  header.set_statistics(options.statistics);
  header.set_compact_indices(true);
  header.set_smallest_indices(true);
  header.set_encoding(v1::ENCODING_SHARED_BUFFER);

  Request request(std::move(config));
  request.options_ = header.SerializeAsString();
  request.records_ = std::make_shared<const RequestPieces>(records);
  if (TotalBytes(request.records_->pieces) > kMaxOutputBytes)
    return LimitError("max-request-bytes", "the request's size", kMaxOutputBytes);
  return request;
}

absl::Status Request::CopyRecords() {
  if (records_ == nullptr) return absl::OkStatus();
  PieceReader records(records_->pieces);
  Allowance unlimited;
  Buffer body;
  char* out = body.Extend<char>(options_.size() + records.remaining(), unlimited);
  if (out == nullptr) return absl::ResourceExhaustedError("there is no memory for the request");
  records.Read(records.remaining(), std::copy(options_.begin(), options_.end(), out));
  body_ = ToSlice(std::move(body));
  records_.reset();
  return absl::OkStatus();
}

const grpc::Slice& Request::ConfigField(bool with_config) const {
  const ConfigRef::Fields& fields = *config_.fields_;
  const bool by_id = !can_send_config() || (!with_config && fields.id.size() > 0 &&
                                            fields.server_has_it.load(std::memory_order_relaxed));
  return by_id ? fields.id : fields.config;
}

std::vector<std::string_view> Request::Pieces(bool with_config) const {
  std::vector<std::string_view> pieces = {ViewOf(ConfigField(with_config)),
                                          records_ ? options_ : ViewOf(body_)};
  if (records_) pieces.insert(pieces.end(), records_->pieces.begin(), records_->pieces.end());
  return pieces;
}

grpc::ByteBuffer Request::Bytes(bool with_config) const {
  const std::array slices = {ConfigField(with_config), body_};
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

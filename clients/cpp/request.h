// What a client sends.

#ifndef EXPARSE_CLIENTS_CPP_REQUEST_H_
#define EXPARSE_CLIENTS_CPP_REQUEST_H_

#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <array>
#include <utility>
#include "absl/status/statusor.h"
#include "core/record_batch.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// Keys and values of gRPC metadata. Shared memory carries only `exparse-caller` and `traceparent`,
// and so does a stream for each batch.
using Metadata = std::vector<std::pair<std::string, std::string>>;

// Fails for what gRPC cannot carry. A key is in lower case, and a value is printable ASCII unless
// its key ends in -bin.
absl::Status CheckMetadata(const Metadata& metadata);

struct CallOptions {
  // As the fields of v1::ParseRequest.
  bool single = false;
  bool skip_bad_records = false;
  bool statistics = false;
  Metadata metadata = {};  // For each key, it replaces the client's.
};

// Which config to parse with. Make one and reuse it. Thread-safe, and cheap to copy.
class ConfigRef {
 public:
  // The first request carries the config, and later ones its ID. If a server does
  // not know the ID, the client sends the config again by itself.
  explicit ConfigRef(const v1::Config& config);
  // An operator's config, as NAME or NAME@ID, or one that was registered.
  explicit ConfigRef(const std::string& name_or_id);

 private:
  friend class Request;

  // The ways to name the config, each as a field of a ParseRequest.
  struct Fields {
    grpc::Slice config;  // Empty if there is only a name or ID.
    grpc::Slice id;
    std::atomic<bool> server_has_it = false;
    std::atomic<int> resends_left = 0;
    std::atomic<int> resends_per_miss = 1;
  };

  std::shared_ptr<Fields> fields_ = std::make_shared<Fields>();
};

struct RequestPieces;

// An encoded batch, which can be sent any number of times. Used by Client and Stream.
class Request {
 public:
  // It views the records until they are copied.
  static absl::StatusOr<Request> View(ConfigRef config, const RecordBatch& records,
                                      const CallOptions& options, const Metadata& of_client = {});
  const Metadata& metadata() const { return metadata_; }
  absl::Status CopyRecords();

  bool has_context() const { return context_.size() > 0; }
  // Puts a copy of the context before each record, for a server that knows no contexts.
  absl::Status JoinContext();

  bool can_send_config() const { return config_.fields_->config.size() > 0; }
  // These carry the config if `with_config`, or if no request has yet succeeded with it. The
  // second needs the records to be copied.
  std::vector<std::string_view> Pieces(bool with_config) const;
  grpc::ByteBuffer Bytes(bool with_config) const;
  void NoteSuccess() const {
    config_.fields_->server_has_it.store(true, std::memory_order_relaxed);
  }
  // Calls go round the replicas, so the one that is resent after a miss reaches the next
  // replica and not the one that missed. Further calls carry the config too, twice as many
  // with each miss, until they come full circle. TakeResend says if this call is one of them.
  void NoteMiss() const;
  bool TakeResend() const;

 private:
  explicit Request(ConfigRef config) : config_(std::move(config)) {}
  // The fields that name the caller and the config, and hold the context.
  std::array<const grpc::Slice*, 4> Source(bool with_config) const;
  absl::Status SetBody(const RequestPieces& records);

  ConfigRef config_;
  Metadata metadata_;
  grpc::Slice labels_;  // The fields that stand for some of the metadata.
  // With a context, a whole `with_context` field that ends with it. A second such field has the
  // config or its ID, and the server merges the two. These are the two ways for that to start.
  grpc::Slice context_;
  size_t context_bytes_ = 0;
  grpc::Slice before_config_;
  grpc::Slice before_id_;
  // The other fields: in `body_` once they are copied, and until then in these.
  std::string options_;
  std::shared_ptr<const RequestPieces> records_;
  grpc::Slice body_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_REQUEST_H_

// Reads a ParseRequest without copying its records.

#ifndef EXPARSE_SERVICE_REQUEST_READER_H_
#define EXPARSE_SERVICE_REQUEST_READER_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/record_batch.h"
#include "exparse/v1/service.pb.h"
#include "service/options.h"
#include "transport/slices.h"

namespace exparse {

// Means what generated code would make of the same bytes. Reusable.
class RequestReader {
 public:
  // Checks the request against the limits as it goes.
  absl::Status Read(const grpc::ByteBuffer& message, const ServerOptions& limits,
                    Allowance& allowance);

  // Lets go of the message.
  void Clear();

  // Every field but the config, the records and their names.
  const v1::ParseRequest& header() const { return header_; }
  // The serialized config, if the request has one.
  const std::optional<std::string>& config() const { return config_; }
  const RecordBatch& records() const { return records_; }

 private:
  absl::Status ReadField(const ServerOptions& limits, Allowance& allowance);
  absl::Status ReadBytesField(uint64_t tag, size_t size, const ServerOptions& limits,
                              Allowance& allowance);
  // Returns a buffer that starts with the next `size` bytes, or nothing if
  // memory is refused. Bytes that span slices are gathered, with slack.
  std::optional<std::string_view> Take(size_t size, Allowance& allowance);

  std::optional<SliceReader> input_;
  std::vector<Buffer> gathered_;
  v1::ParseRequest header_;
  std::optional<std::string> config_;
  RecordBatch records_;
};

// Returns the serialized config in a RegisterConfigRequest.
absl::StatusOr<std::string> ReadRegisterRequest(const grpc::ByteBuffer& message,
                                                const ServerOptions& limits);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_REQUEST_READER_H_

// Reads requests without copying their records.

#ifndef EXPARSE_SERVICE_API_REQUEST_READER_H_
#define EXPARSE_SERVICE_API_REQUEST_READER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/record_batch.h"
#include "exparse/v1/service.pb.h"
#include "service/options.h"
#include "transport/piece_reader.h"

namespace exparse {

// These mean what generated code would make of the same bytes, except that they refuse groups.
// They check the limits as they go, and take their memory from the meter's allowance.

// It views the pieces that it was read from.
struct DecodedRequest {
  v1::ParseRequest header;       // Every field but the config, the records and their names.
  std::optional<Buffer> config;  // Serialized.
  bool has_context = false;      // The config or its ID came inside `with_context`.
  RecordBatch records;           // With their context.
  std::vector<Buffer> gathered;  // The records that spanned pieces.
};

absl::Status CheckRequestSize(size_t bytes, const ServerOptions& limits);

absl::StatusOr<DecodedRequest> ReadParseRequest(Pieces message, const ServerOptions& limits,
                                                Meter& meter);

// What a request says of itself, for the account of a batch that went wrong.
struct RequestLabels {
  std::string config_id;
  std::string caller;
  std::string traceparent;
};

// It gives what it finds before the message ends, turns out damaged or, unless it is to read the
// `whole`, proves too long.
RequestLabels ReadRequestLabels(Pieces message, bool whole);

// Returns the serialized config.
absl::StatusOr<Buffer> ReadRegisterRequest(Pieces message, const ServerOptions& limits,
                                           Meter& meter);

// Returns field 1, a string of at most 1 KiB. It is all that the other requests have.
absl::StatusOr<std::string> ReadNameRequest(Pieces message, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_API_REQUEST_READER_H_

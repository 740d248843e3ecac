#include "transport/grpc_status.h"

#include <tuple>

#include "absl/strings/match.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {

grpc::Status ToGrpc(const absl::Status& status) {
  if (status.ok()) return grpc::Status::OK;
  // Clients drop trailers over 8 KiB, and the message travels twice: escaped, which
  // can triple it, and in the details.
  constexpr size_t kMaxMessageBytes = 600;
  v1::Error error = ErrorOf(status);
  const std::string message = Abridge(error.message(), kMaxMessageBytes);
  error.set_message(message);
  v1::StatusDetails details;
  details.set_code(error.code());
  details.set_message(message);
  std::ignore = details.add_details()->PackFrom(error);  // Fails only past 2 GiB.
  return {static_cast<grpc::StatusCode>(error.code()), message, details.SerializeAsString()};
}

absl::Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  v1::StatusDetails details;
  v1::Error error;
  if (details.ParseFromString(status.error_details()) && details.details_size() == 1 &&
      details.details(0).UnpackTo(&error)) {
    return ToStatus(error);
  }
  error = ErrorOf({static_cast<absl::StatusCode>(status.error_code()), status.error_message()});
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      absl::StrContains(error.message(), "larger than max")) {
    error.set_reason(v1::REASON_LIMIT);
    error.set_limit("max-request-bytes");
    error.set_message("the request is over the server's limit (max-request-bytes): " +
                      error.message());
  }
  return ToStatus(error);
}

}  // namespace exparse

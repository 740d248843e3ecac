// Carries a status and its v1::Error across a call.

#ifndef EXPARSE_TRANSPORT_GRPC_STATUS_H_
#define EXPARSE_TRANSPORT_GRPC_STATUS_H_

#include <grpcpp/support/status.h>

#include "absl/status/status.h"

namespace exparse {

grpc::Status ToGrpc(const absl::Status& status);

// gRPC's own refusal of an oversized message becomes REASON_LIMIT.
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_GRPC_STATUS_H_

// Serializes a ParseResponse.

#ifndef EXPARSE_SERVICE_RESPONSE_WRITER_H_
#define EXPARSE_SERVICE_RESPONSE_WRITER_H_

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>

#include "absl/status/status.h"
#include "core/plan.h"
#include "core/result.h"
#include "exparse/v1/service.pb.h"

namespace exparse {

// The memory that WriteResponse will allocate for copies of the tensors.
size_t EncodingBytes(const Result& result, v1::Encoding encoding);

// Takes the result's storage. Under ENCODING_SHARED_BUFFER that storage is what is
// sent. Fails if the response is too large for protobuf.
absl::Status WriteResponse(const Plan& plan, const v1::ParseRequest& request, Result& result,
                           grpc::ByteBuffer& response);

// The response that reports a failed batch on a stream.
grpc::ByteBuffer ErrorResponse(const absl::Status& status);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_RESPONSE_WRITER_H_

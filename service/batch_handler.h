// Turns the bytes of one request into the bytes of its response.

#ifndef EXPARSE_SERVICE_BATCH_HANDLER_H_
#define EXPARSE_SERVICE_BATCH_HANDLER_H_

#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <cstddef>

#include "core/parser.h"
#include "service/request_reader.h"
#include "service/server_state.h"

namespace exparse {

// Owns a parser's working memory, so use one per thread.
class BatchHandler {
 public:
  struct Batch {
    const grpc::ByteBuffer& request;
    Reservation& memory;  // Grows with each allocation.
    const std::atomic<bool>& cancelled;
    size_t max_threads;
  };

  BatchHandler(ServerState& state, ThreadPool& pool);

  // The config's counts are visible when this returns. REASON_OVERLOADED means
  // that nothing was counted, and that the batch may be tried again.
  absl::Status Handle(const Batch& batch, grpc::ByteBuffer& response);

  // Handles a RegisterConfigRequest.
  absl::Status Register(const grpc::ByteBuffer& request, grpc::ByteBuffer& response);

 private:
  absl::Status ReadAndParse(const Batch& batch, const Allowance::Gate& reserve,
                            grpc::ByteBuffer& response);

  ServerState& state_;
  RequestReader request_;
  ConfigStore::Handle config_;
  Parser parser_;
  Result result_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_BATCH_HANDLER_H_

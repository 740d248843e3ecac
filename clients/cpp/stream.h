// Batches in flight on one stream.
//
//   exparse::Stream stream = client.OpenStream();
//   for (const exparse::RecordBatch& batch : batches) {
//     stream.Send(config, batch);
//     if (stream.pending() == 4) Use(stream.Receive());
//   }
//   while (stream.pending() > 0) Use(stream.Receive());

#ifndef EXPARSE_CLIENTS_CPP_STREAM_H_
#define EXPARSE_CLIENTS_CPP_STREAM_H_

#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "clients/cpp/request.h"
#include "clients/cpp/response.h"

namespace exparse {

class Connection;
class Link;

// Each batch sent yields exactly one result, in order. If the stream breaks, it is
// reopened and the unanswered batches are sent again. It has no thread of its own:
// bytes move while the caller is inside one of its methods. Not thread-safe.
class Stream {
 public:
  explicit Stream(std::shared_ptr<Connection> connection);
  Stream(Stream&&) noexcept;
  ~Stream();

  // Copies the records and starts to send them. It never waits for an answer, and waits for a
  // new stream to open for a second at most. The caller bounds pending().
  void Send(const ConfigRef& config, const RecordBatch& records, const CallOptions& options = {});

  // The batches sent whose results have not been received.
  size_t pending() const { return batches_.size(); }

  // Waits for the oldest pending batch to be answered. False if `until` comes first.
  bool Wait(std::chrono::system_clock::time_point until);

  // The oldest pending batch's result. The client's timeout counts from this call.
  absl::StatusOr<Response> Receive();

 private:
  // Opens a link if there is none, and gives it the batches that it lacks.
  void Advance();
  absl::StatusOr<Response> Resolve(Request& request);

  std::shared_ptr<Connection> connection_;
  std::deque<absl::StatusOr<Request>> batches_;
  size_t written_ = 0;  // How many of `batches_` the present link has been given.
  bool resend_config_ = false;
  std::unique_ptr<Link> link_;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_STREAM_H_

#include "clients/cpp/stream.h"

#include <optional>
#include <utility>

#include "clients/cpp/link.h"

namespace exparse {

Stream::Stream(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream::~Stream() = default;

void Stream::Send(const ConfigRef& config, const RecordBatch& records, const CallOptions& options) {
  absl::StatusOr<Request>& request =
      batches_.emplace_back(Request::View(config, records, options, connection_->metadata()));
  if (request.ok()) {
    absl::Status status = request->CopyRecords();
    if (status.ok()) status = connection_->Adapt(*request);
    if (!status.ok()) request = std::move(status);
  }
  Advance();
  link_->Flush();
}

void Stream::Advance() {
  if (link_ == nullptr) {
    link_ = Link::Open(*connection_);
    written_ = 0;
    resend_config_ = true;
  }
  // A batch that could not be encoded is its own result.
  for (; written_ < batches_.size(); ++written_) {
    if (batches_[written_].ok())
      link_->Send(*batches_[written_], std::exchange(resend_config_, false));
  }
}

bool Stream::Wait(std::chrono::system_clock::time_point until) {
  if (batches_.empty() || !batches_.front().ok()) return true;
  Advance();
  return link_->Wait(until);
}

absl::StatusOr<Response> Stream::Receive() {
  if (batches_.empty()) return absl::FailedPreconditionError("no batch is pending");
  absl::StatusOr<Response> response =
      batches_.front().ok() ? Resolve(*batches_.front()) : batches_.front().status();
  batches_.pop_front();
  if (written_ > 0) --written_;
  return response;
}

// Whatever goes wrong with the oldest batch, a unary call settles it: that waits for
// a server, backs off, and resends the config. The stream then goes on behind it.
absl::StatusOr<Response> Stream::Resolve(Request& request) {
  const Connection::Deadline deadline = connection_->NewDeadline();
  if (!Wait(deadline)) {
    link_.reset();
    return absl::DeadlineExceededError("the server did not answer the batch in time");
  }
  std::optional<Buffer> bytes = link_->Take();
  if (!bytes) {
    link_.reset();
    return connection_->Parse(request, deadline);
  }
  absl::StatusOr<Response> response = Response::Decode(*std::move(bytes));
  if (response.ok()) {
    request.NoteSuccess();
  } else if (absl::IsNotFound(response.status()) && request.can_send_config()) {
    resend_config_ = true;  // The unary call may reach another replica than the stream's.
    return connection_->Parse(request, deadline);
  } else if (IsTransient(response.status()) || LacksContexts(request, response.status())) {
    return connection_->Parse(request, deadline);
  }
  return response;
}

}  // namespace exparse

#include "clients/cpp/link.h"

#include <deque>
#include <utility>

#include "transport/channel.h"
#include "transport/slices.h"

namespace exparse {
namespace {

// One ParseStream call. An operation's tag is the flag that says it is pending.
class GrpcLink final : public Link {
 public:
  using Clock = std::chrono::system_clock;

  explicit GrpcLink(Connection& connection)
      : connection_(connection),
        stream_(connection.stub().PrepareCall(&context_, kParseStreamMethod, &queue_)) {
    for (const auto& [key, value] : connection.metadata()) context_.AddMetadata(key, value);
    stream_->StartCall(&writing_);
  }

  ~GrpcLink() override {
    // An idle stream is closed in good order, which is what servers count as success.
    constexpr std::chrono::milliseconds kCloseTime(100);
    if (!broken_ && !writing_ && !reading_) {
      writing_ = true;
      stream_->WritesDone(&writing_);
    } else {
      context_.TryCancel();
    }
    grpc::Status status;
    bool finishing = true;
    stream_->Finish(&status, &finishing);
    while (finishing || writing_ || reading_) {
      if (!Poll(Clock::now() + kCloseTime)) context_.TryCancel();
    }
  }

  void Send(const Request& request, bool with_config) override {
    unsent_.push_back(request.Bytes(with_config));
  }

  void Flush() override {
    // gRPC takes one write at a time, and none before the call has started. A server that is up
    // allows the next within moments. One that is not must not hold the caller at every batch.
    constexpr std::chrono::milliseconds kConnectTime(1000);
    constexpr std::chrono::milliseconds kWriteTime(1);
    const Clock::time_point until =
        Clock::now() + (std::exchange(is_new_, false) ? kConnectTime : kWriteTime);
    do {
      Advance();
    } while (!unsent_.empty() && !broken_ && Poll(until));
  }

  bool Wait(Clock::time_point until) override {
    is_new_ = false;
    do {
      Advance();
    } while (!answered_ && Poll(until));
    return answered_;
  }

  std::optional<Buffer> Take() override {
    answered_ = false;
    if (!response_.Valid()) return std::nullopt;
    std::optional<Buffer> response = ToBuffer(response_);
    response_.Clear();
    connection_.NoteTransport(Transport::kGrpc);
    return response;
  }

 private:
  // Starts whatever reads and writes can start.
  void Advance() {
    if (!unsent_.empty() && !broken_ && !writing_) {
      writing_ = true;
      stream_->Write(unsent_.front(), &writing_);
      unsent_.pop_front();
    }
    if (reading_ || answered_) return;
    reading_ = true;
    stream_->Read(&response_, &reading_);
  }

  // Handles one event. False if none came in time.
  bool Poll(Clock::time_point until) {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return false;
    *static_cast<bool*>(tag) = false;
    answered_ |= tag == &reading_;
    broken_ |= !ok;
    return true;
  }

  Connection& connection_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::deque<grpc::ByteBuffer> unsent_;
  grpc::ByteBuffer response_;
  bool is_new_ = true;
  bool writing_ = true;  // Starting the call is its first write.
  bool reading_ = false;
  bool answered_ = false;  // A read has ended, with a response or with none.
  bool broken_ = false;
};

class SharedLink final : public Link {
 public:
  SharedLink(Connection& connection, std::unique_ptr<SharedCall> call)
      : connection_(connection), call_(std::move(call)) {}

  void Send(const Request& request, bool with_config) override {
    call_->Send(request.Pieces(with_config));
  }
  void Flush() override { call_->Flush(); }
  bool Wait(Connection::Deadline until) override { return WaitThroughSignals(*call_, until); }

  std::optional<Buffer> Take() override {
    std::optional<Buffer> response = call_->Take();
    if (!response) return response;
    connection_.NoteTransport(Transport::kSharedMemory);
    call_->Flush();
    return response;
  }

 private:
  Connection& connection_;
  const std::unique_ptr<SharedCall> call_;
};

}  // namespace

std::unique_ptr<Link> Link::Open(Connection& connection) {
  if (std::unique_ptr<SharedCall> call = connection.OpenShared(/*stream=*/true))
    return std::make_unique<SharedLink>(connection, std::move(call));
  return std::make_unique<GrpcLink>(connection);
}

}  // namespace exparse

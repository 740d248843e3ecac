#include "loadtest/echo.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>

#include "transport/channel.h"

namespace exparse {
namespace {

grpc::ByteBuffer Filler(size_t bytes) {
  const grpc::Slice slice(std::string(bytes, 'x'));
  return {&slice, 1};
}

// It is its own tag, with one operation pending at a time.
class EchoCall {
 public:
  EchoCall(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue,
           const grpc::ByteBuffer& response)
      : service_(service), queue_(queue), response_(response) {
    service.RequestCall(&context_, &stream_, &queue, &queue, this);
  }

  void Proceed(bool ok) {
    if (step_ == Step::kAccepting) new EchoCall(service_, queue_, response_);
    if (step_ == Step::kFinishing) {
      delete this;
    } else if (!ok) {
      step_ = Step::kFinishing;
      stream_.Finish(grpc::Status::OK, this);
    } else if (step_ != Step::kReading) {
      step_ = Step::kReading;
      request_.Clear();
      stream_.Read(&request_, this);
    } else if (context_.method() == kParseStreamMethod) {
      step_ = Step::kWriting;
      stream_.Write(response_, this);
    } else {
      step_ = Step::kFinishing;
      stream_.WriteAndFinish(response_, {}, grpc::Status::OK, this);
    }
  }

 private:
  enum class Step : uint8_t { kAccepting, kReading, kWriting, kFinishing };

  grpc::AsyncGenericService& service_;
  grpc::ServerCompletionQueue& queue_;
  const grpc::ByteBuffer& response_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_;
  Step step_ = Step::kAccepting;
};

class EchoSession final : public Session {
 public:
  EchoSession(Connection& connection, bool stream, size_t request_bytes)
      : connection_(connection), request_(Filler(request_bytes)) {
    if (!stream) return;
    stream_ = connection.stub().PrepareCall(&context_, kParseStreamMethod, &queue_);
    stream_->StartCall(this);
    Await();
  }

  ~EchoSession() override { context_.TryCancel(); }

  void Send(uint64_t /*number*/) override {}
  bool Wait(std::chrono::system_clock::time_point /*until*/) override { return true; }

  absl::Status Receive(uint64_t /*number*/) override {
    if (stream_ == nullptr)
      return connection_.Call(kParseMethod, request_, connection_.NewDeadline()).status();
    grpc::ByteBuffer response;
    stream_->Read(&response, this);
    stream_->Write(request_, this);
    const bool first = Await();
    return Await() && first ? absl::OkStatus() : absl::UnavailableError("the echo stream broke");
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return queue_.Next(&tag, &ok) && ok;
  }

  Connection& connection_;
  const grpc::ByteBuffer request_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
};

}  // namespace

absl::Status RunEchoServer(const std::string& address, size_t response_bytes) {
  grpc::ServerBuilder builder;
  grpc::AsyncGenericService service;
  for (const ChannelArgument& argument : Http2Arguments())
    builder.AddChannelArgument(argument.name, argument.value);
  builder.AddListeningPort(address, grpc::InsecureServerCredentials())
      .RegisterAsyncGenericService(&service)
      .SetMaxReceiveMessageSize(-1);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("cannot listen on " + address);
  const grpc::ByteBuffer response = Filler(response_bytes);
  new EchoCall(service, *queue, response);
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) static_cast<EchoCall*>(tag)->Proceed(ok);
  return absl::OkStatus();
}

std::unique_ptr<Session> OpenEchoSession(Connection& connection, bool stream,
                                         size_t request_bytes) {
  return std::make_unique<EchoSession>(connection, stream, request_bytes);
}

}  // namespace exparse

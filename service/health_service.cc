#include "service/health_service.h"

#include <chrono>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "transport/channel.h"

namespace exparse {

HealthService::Response::ServingStatus HealthService::StatusOf(const Request& request) const {
  if (!request.service().empty() && request.service() != kServiceName)
    return Response::SERVICE_UNKNOWN;
  return ready_ ? Response::SERVING : Response::NOT_SERVING;
}

grpc::Status HealthService::Check(grpc::ServerContext* /*context*/, const Request* request,
                                  Response* response) {
  response->set_status(StatusOf(*request));
  if (response->status() == Response::SERVICE_UNKNOWN)
    return {grpc::NOT_FOUND, "there is no such service"};
  return grpc::Status::OK;
}

grpc::Status HealthService::Watch(grpc::ServerContext* context, const Request* request,
                                  grpc::ServerWriter<Response>* writer) {
  const absl::Cleanup leave = [&] { --watches_; };
  if (++watches_ > kMaxWatches)
    return {grpc::RESOURCE_EXHAUSTED, "too many health watches are open"};
  // gRPC's synchronous API has no way to wait for a cancellation.
  constexpr std::chrono::milliseconds kPollEvery(50);
  for (Response sent; !context->IsCancelled(); std::this_thread::sleep_for(kPollEvery)) {
    const bool ending = ending_;
    if (const Response::ServingStatus status = StatusOf(*request); status != sent.status()) {
      sent.set_status(status);
      if (!writer->Write(sent)) break;
    }
    if (ending) return {grpc::UNAVAILABLE, "the server is shutting down"};
  }
  return grpc::Status::CANCELLED;
}

}  // namespace exparse

// Serves gRPC's standard health protocol, for "" and for the parser service.

#ifndef EXPARSE_SERVICE_HEALTH_SERVICE_H_
#define EXPARSE_SERVICE_HEALTH_SERVICE_H_

#include <atomic>

#include "grpc/health/v1/health.grpc.pb.h"

namespace exparse {

// gRPC's own version keeps a watch open through shutdown, and so holds the server
// until its deadline.
class HealthService final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  // Each watch holds a thread.
  static constexpr int kMaxWatches = 256;

  explicit HealthService(const std::atomic<bool>& ready) : ready_(ready) {}

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

  // Watches send the last status, and end.
  void EndWatches() { ending_ = true; }

 private:
  Response::ServingStatus StatusOf(const Request& request) const;

  const std::atomic<bool>& ready_;
  std::atomic<bool> ending_ = false;
  std::atomic<int> watches_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HEALTH_SERVICE_H_

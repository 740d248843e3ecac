// Serves the API over gRPC.

#ifndef EXPARSE_SERVICE_GRPC_FRONT_H_
#define EXPARSE_SERVICE_GRPC_FRONT_H_

#include <grpcpp/alarm.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "service/api/front.h"
#include "service/grpc/call_table.h"
#include "service/process/acceptor.h"

namespace exparse {

// It uses gRPC's generic completion-queue API for what generated services cannot do: read records
// in place, refuse a call before its request is received, and run on the engine's threads.
// For one thread.
class GrpcFront : public Front {
 public:
  // `ready` is what health checks report.
  GrpcFront(const ServerOptions& options, const MemoryPolicy& policy, Engine& engine, Api& api,
            ServiceMetrics& metrics, const std::atomic<bool>& ready);
  // If it was started, it must have drained.
  ~GrpcFront() override;

  // Connections are accepted only while has_memory().
  void Start(std::shared_ptr<grpc::ServerCredentials> credentials,
             std::vector<std::unique_ptr<Listener>> listeners, std::function<bool()> has_memory);

  void Sweep(Clock::time_point now, bool short_of_memory) override;
  void Shed(int urgency) override { calls_.Shed(urgency); }
  void Drain(Clock::time_point deadline) override;
  bool drained() const override;

  // False if its events have gone unhandled for long. For any thread.
  bool making_progress(Clock::time_point now) const;

 private:
  bool HandleEvent();
  void SweepDrain(Clock::time_point now);

  Engine& engine_;
  grpc::ServerBuilder builder_;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_ = builder_.AddCompletionQueue();
  CallTable calls_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> connections_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Acceptor> acceptor_;
  std::promise<void> queue_emptied_;
  Clock::time_point next_connection_check_;

  // An event that the front posts to itself, and when it did so, while that is pending.
  std::optional<grpc::Alarm> probe_;
  std::atomic<Clock::time_point> probed_ = Clock::time_point::max();

  std::future<void> shutdown_;
  Clock::time_point close_at_;  // When the connections are closed, whatever is on them.
  Clock::time_point last_busy_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_GRPC_FRONT_H_

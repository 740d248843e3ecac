// Serves the parse methods over shared memory.

#ifndef EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_
#define EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/mutex.h"
#include "service/api/front.h"
#include "service/shared_memory/connection.h"
#include "transport/descriptor.h"
#include "transport/spinner.h"

namespace exparse {

// Gives each connection a region, and serves the connections' events on the engine's threads.
// Thread-safe.
class SharedMemoryFront : public Front {
 public:
  SharedMemoryFront(const ServerOptions& options, Engine& engine, Api& api,
                    ServiceMetrics& metrics);
  // Ends every connection, and waits for their requests to stop.
  ~SharedMemoryFront() override;

  // Offers a region to the client on this socket, or refuses it one.
  void Adopt(Descriptor socket);
  void Refuse(Descriptor socket);

  void Sweep(Clock::time_point now, bool short_of_memory) override;
  void Drain(Clock::time_point deadline) override { end_at_ = deadline; }
  bool drained() const override { return connections_alive_ == 0; }

 private:
  struct Entry {
    std::shared_ptr<ShmServerConnection> connection;
    size_t region_bytes = 0;
    int socket = -1;
  };

  bool HandleEvent(const Descriptor& poller, Spinner& spinner);
  std::vector<std::shared_ptr<ShmServerConnection>> List();
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ShmServerConnection::Context context_;
  // Epoll instances. Each has one thread at a time, which does the copying for its connections.
  std::vector<Descriptor> pollers_;
  const Descriptor stop_;  // An eventfd.
  std::atomic<size_t> sources_alive_ = 0;
  std::atomic<size_t> connections_alive_ = 0;
  std::atomic<bool> refused_lately_ = false;
  std::atomic<Clock::time_point> end_at_ = Clock::time_point::max();

  Mutex mutex_;
  absl::flat_hash_map<uint64_t, Entry> connections_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t region_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_

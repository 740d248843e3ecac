// Serves the parse methods over shared memory.

#ifndef EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_
#define EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/mutex.h"
#include "service/shared_memory/session.h"
#include "transport/descriptor.h"
#include "transport/spinner.h"

namespace exparse {

// Gives each connection a region and a Session, and serves their events on the engine's threads.
// Thread-safe.
class SharedMemoryFront {
 public:
  using Clock = Session::Clock;

  SharedMemoryFront(const ServerOptions& options, Engine& engine, Api& api,
                    ServiceMetrics& metrics);
  // Ends every connection, and waits for their requests to stop.
  ~SharedMemoryFront();

  // Offers a region to the client on this socket, or refuses it one.
  void Adopt(Descriptor socket);
  void Refuse(Descriptor socket);

  // Call it at least every 50 ms.
  void Sweep(Clock::time_point now, bool short_of_memory);

  // Ends each connection after the batch that it is working on, and all of them after `grace`. Go
  // on sweeping until it has drained.
  void Drain(std::chrono::milliseconds grace);
  bool drained() const { return sessions_alive_ == 0; }

 private:
  struct Entry {
    std::shared_ptr<Session> session;
    size_t region_bytes = 0;
    int socket = -1;
  };

  bool HandleEvent(const Descriptor& poller, Spinner& spinner);
  std::vector<std::shared_ptr<Session>> List();
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Session::Context context_;
  // Epoll instances. Each has one thread at a time, which does the copying for its sessions.
  std::vector<Descriptor> pollers_;
  const Descriptor stop_;  // An eventfd.
  std::atomic<size_t> sources_alive_ = 0;
  std::atomic<size_t> sessions_alive_ = 0;
  std::atomic<bool> refused_lately_ = false;
  std::atomic<Clock::time_point> end_at_ = Clock::time_point::max();

  Mutex mutex_;
  absl::flat_hash_map<uint64_t, Entry> sessions_ ABSL_GUARDED_BY(mutex_);
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t region_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SHARED_MEMORY_FRONT_H_

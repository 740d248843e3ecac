// The sockets on which clients ask for shared memory.

#ifndef EXPARSE_SERVICE_SHARED_MEMORY_LISTENERS_H_
#define EXPARSE_SERVICE_SHARED_MEMORY_LISTENERS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/process/acceptor.h"
#include "service/shared_memory/front.h"

namespace exparse {

// There is one beside each Unix socket that serves gRPC. It lets in no one whom that would not.
class ShmListeners {
 public:
  // As for Listener::Open, call it before any thread creates files. If the listener cannot be made,
  // it logs why, and that socket's clients use gRPC.
  void OpenBeside(const std::string& grpc_path, mode_t socket_mode);

  bool empty() const { return entries_.empty(); }

  // Hands connections to `front` until it is destroyed, and refuses them unless has_memory().
  void Start(SharedMemoryFront& front, ServiceMetrics& metrics, std::function<bool()> has_memory);

 private:
  struct Entry {
    std::string grpc_path;
    ino_t grpc_inode;

    bool IsAsShutAsGrpc() const;
  };

  std::map<int, Entry> entries_;  // By listening socket.
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_SHARED_MEMORY_LISTENERS_H_

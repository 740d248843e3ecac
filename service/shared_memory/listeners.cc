#include "service/shared_memory/listeners.h"

#include <sys/stat.h>

#include "service/process/log.h"

namespace exparse {

void ShmListeners::OpenBeside(const std::string& grpc_path, mode_t socket_mode) {
  auto listener = Listener::Open("unix:" + grpc_path + kControlSocketSuffix, socket_mode);
  if (!listener.ok()) {
    return Log(Severity::kWarning, "shared_memory_off",
               {{"cause", std::string(listener.status().message())}});
  }
  struct stat grpc = {};
  stat(grpc_path.c_str(), &grpc);
  entries_[(*listener)->sockets()[0]] = {grpc_path, grpc.st_ino};
  listeners_.push_back(*std::move(listener));
}

// An operator may have narrowed the gRPC socket's permissions since, or put a proxy in its place.
bool ShmListeners::Entry::IsAsShutAsGrpc() const {
  struct stat grpc = {};
  struct stat own = {};
  return stat(grpc_path.c_str(), &grpc) == 0 &&
         stat((grpc_path + kControlSocketSuffix).c_str(), &own) == 0 && grpc.st_ino == grpc_inode &&
         own.st_uid == grpc.st_uid && own.st_gid == grpc.st_gid &&
         (own.st_mode & ~grpc.st_mode) == 0;
}

void ShmListeners::Start(SharedMemoryFront& front, ServiceMetrics& metrics,
                         std::function<bool()> has_memory) {
  const auto accepted = [this, &front](int listener, int connection) {
    const Entry& entry = entries_.at(listener);
    if (entry.IsAsShutAsGrpc()) return front.Adopt(Descriptor(connection));
    front.Refuse(Descriptor(connection));
    Log(Severity::kWarning, "shared_memory_off",
        {{"cause", entry.grpc_path +
                       " was replaced, or its owner or mode is stricter than that of " +
                       entry.grpc_path + kControlSocketSuffix}});
  };
  const auto refused = [&metrics] { metrics.refused_connections.Increment(); };
  acceptor_.emplace(std::move(listeners_),
                    Acceptor::Handler{std::move(has_memory), accepted, refused});
}

}  // namespace exparse

// One stream to a server, by either transport.

#ifndef EXPARSE_CLIENTS_CPP_LINK_H_
#define EXPARSE_CLIENTS_CPP_LINK_H_

#include <chrono>
#include <memory>
#include <optional>

#include "clients/cpp/connection.h"
#include "clients/cpp/request.h"
#include "core/buffer.h"

namespace exparse {

// Bytes move only inside its methods.
class Link {
 public:
  // Through shared memory if the server offers it now, and else by gRPC.
  static std::unique_ptr<Link> Open(Connection& connection);

  virtual ~Link() = default;

  // Queues a request that owns its records. It must stay in place until its answer is taken.
  virtual void Send(const Request& request, bool with_config) = 0;
  // Gets what is queued on its way, unless the server is slow to take it.
  virtual void Flush() = 0;
  // True once the oldest request is answered, or the link is broken. False if `until` comes first.
  virtual bool Wait(Connection::Deadline until) = 0;
  // That answer, or nothing if the link is broken.
  virtual std::optional<Buffer> Take() = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CLIENTS_CPP_LINK_H_

// The HTTP port: /metrics, /healthz, /readyz and the status page at /.

#ifndef EXPARSE_SERVICE_HTTP_SERVER_H_
#define EXPARSE_SERVICE_HTTP_SERVER_H_

#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "service/address.h"
#include "service/server_state.h"

namespace httplib {
class Server;
}

namespace exparse {

// It has threads of its own, so it answers however busy the parsers are.
class HttpServer {
 public:
  explicit HttpServer(ServerState& state);
  ~HttpServer();

  // Returns the address with the port that was bound.
  absl::StatusOr<Address> Start(Address address);

 private:
  std::unique_ptr<httplib::Server> server_;
  std::thread listener_;
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_HTTP_SERVER_H_

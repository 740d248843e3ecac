// The addresses that the server listens on.

#ifndef EXPARSE_SERVICE_ADDRESS_H_
#define EXPARSE_SERVICE_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace exparse {

struct Address {
  // Either a Unix socket's path, or a host and port. An IPv6 host has no brackets.
  std::string path;
  std::string host;
  int port = 0;

  // From "host:port", "[host]:port" or "unix:PATH".
  static absl::StatusOr<Address> Parse(const std::string& text);
  std::string ToString() const;
};

// Says why the server cannot listen at `address`, if that can be told beforehand.
// gRPC gives no cause for a port in use, and takes over a live Unix socket without
// a word. A stale socket file is no obstacle.
absl::Status CheckAvailable(const Address& address);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_ADDRESS_H_

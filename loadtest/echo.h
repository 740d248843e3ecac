// The transport floor: bare gRPC calls that move as many bytes as a parse would.

#ifndef EXPARSE_LOADTEST_ECHO_H_
#define EXPARSE_LOADTEST_ECHO_H_

#include <cstddef>
#include <memory>
#include <string>

#include "clients/cpp/connection.h"
#include "loadtest/load_generator.h"

namespace exparse {

// Answers every message with `response_bytes` bytes, on one thread, until the process
// is ended. It has the same HTTP/2 settings as the real server.
absl::Status RunEchoServer(const std::string& address, size_t response_bytes);

// Sends one prepared message at a time, and does not look at the answers.
std::unique_ptr<Session> OpenEchoSession(Connection& connection, bool stream, size_t request_bytes);

}  // namespace exparse

#endif  // EXPARSE_LOADTEST_ECHO_H_

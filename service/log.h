// The server's log: one line per event on stderr. Thread-safe.

#ifndef EXPARSE_SERVICE_LOG_H_
#define EXPARSE_SERVICE_LOG_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace exparse {

enum class Severity : uint8_t { kInfo, kWarning, kError };

using LogFields = std::vector<std::pair<const char*, std::string>>;

// Chooses the format, and sends gRPC's and protobuf's messages here too.
void StartLogging(bool json);

// `event` is a literal. Each event has its own rate limit, and its next line says
// how many were dropped. Values may hold any bytes, but never a record's contents.
void Log(Severity severity, const char* event, LogFields fields = {});

}  // namespace exparse

#endif  // EXPARSE_SERVICE_LOG_H_

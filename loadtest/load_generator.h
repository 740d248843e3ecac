// Drives a server with batches, and measures it.

#ifndef EXPARSE_LOADTEST_LOAD_GENERATOR_H_
#define EXPARSE_LOADTEST_LOAD_GENERATOR_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace exparse {

struct LoadOptions {
  size_t concurrency = 1;
  size_t in_flight = 1;  // Per worker.
  // Batches per second in all. Zero sends each as soon as there is room.
  double rate = 0;
  // Sending stops at whichever comes first.
  double seconds = 10;
  uint64_t count = UINT64_MAX;
};

// One worker's way to the server. Results come in the order of sending.
class Session {
 public:
  virtual ~Session() = default;
  // `number` counts the batches of the whole run.
  virtual void Send(uint64_t number) = 0;
  // False if `until` comes before the oldest batch's result.
  virtual bool Wait(std::chrono::system_clock::time_point until) = 0;
  virtual absl::Status Receive(uint64_t number) = 0;
  // Checks the result last received. It is not part of the latency.
  virtual absl::Status Verify(uint64_t /*number*/) { return absl::OkStatus(); }
};

// Latencies to within half a percent, in constant memory.
class LatencyHistogram {
 public:
  void Add(double seconds);
  void Merge(const LatencyHistogram& other);
  double Quantile(double fraction) const;

 private:
  std::map<int, uint64_t> buckets_;
};

struct LoadReport {
  double seconds = 0;
  uint64_t batches = 0;                    // That succeeded.
  std::map<std::string, uint64_t> errors;  // By status code.
  std::string first_error;
  LatencyHistogram latency;
};

// At a fixed rate, latency counts from when a batch was due, so a server that falls
// behind cannot hide it by slowing the sender.
LoadReport GenerateLoad(const LoadOptions& options, size_t batch_size,
                        const std::function<std::unique_ptr<Session>()>& open_session);

}  // namespace exparse

#endif  // EXPARSE_LOADTEST_LOAD_GENERATOR_H_

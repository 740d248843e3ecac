// Keeps samples of the named configs' records on disk, for --capture-dir.

#ifndef EXPARSE_SERVICE_CAPTURE_CAPTURE_H_
#define EXPARSE_SERVICE_CAPTURE_CAPTURE_H_

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/base/mutex.h"
#include "core/result.h"
#include "service/capture/capture_dir.h"
#include "service/drift/sampler.h"
#include "service/metrics/service_metrics.h"

namespace exparse {

// A call only offers its records to a sampler in memory. Another thread writes them, so a slow or
// full disk loses samples and delays no call.
class Capture {
 public:
  using Clock = std::chrono::steady_clock;

  Capture(const ServerOptions& options, MemoryBudget& budget, ServiceMetrics& metrics);

  absl::Status Open();

  // For any thread. Of a batch that failed, only the record at fault is offered.
  void Offer(const std::string& config, const RecordBatch& records, const Result& result,
             bool failed);

  // Call it about once a second, from one thread. The last call writes all that is left.
  void Advance(Clock::time_point now, bool is_last = false);

 private:
  // The refused or the accepted records of one config.
  struct Stream {
    Stream(MemoryBudget& budget, Sampler::Rate rate) : sampler(budget, rate) {}

    Sampler sampler;
    // Only Advance uses these.
    std::vector<Sampler::Sample> unwritten;
    size_t unwritten_bytes = 0;
    Clock::time_point due;
    Clock::duration pause{};  // Between its files. It grows while records keep coming.
  };
  using Key = std::pair<std::string, bool>;  // A config's name, and whether they were refused.

  Stream& StreamOf(const std::string& config, bool refused);
  void Write(const Key& key, Stream& stream);

  const Sampler::Rate rate_;
  MemoryBudget& budget_;
  ServiceMetrics& metrics_;
  CaptureDir dir_;
  Clock::time_point last_advance_ = Clock::now();
  Mutex mutex_;
  std::map<Key, Stream> streams_ ABSL_GUARDED_BY(mutex_);  // None is ever removed.
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CAPTURE_CAPTURE_H_

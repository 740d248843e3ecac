// The last few failures, for the status page and the log. Thread-safe.

#ifndef EXPARSE_SERVICE_METRICS_RECENT_ERRORS_H_
#define EXPARSE_SERVICE_METRICS_RECENT_ERRORS_H_

#include <deque>
#include <string>

#include "absl/time/time.h"
#include "core/base/mutex.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

class RecentErrors {
 public:
  struct Entry {
    absl::Time last_seen;
    size_t times;
    std::string config;
    std::string reason;
    std::string feature;
    std::string cause;  // With neither values nor the record's name.
  };

  // Also logs the error.
  void Add(const std::string& config, const v1::Error& error);

  // Newest first.
  std::deque<Entry> List() const;

 private:
  mutable Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_RECENT_ERRORS_H_

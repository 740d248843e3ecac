// The last few failures, for the pages. Thread-safe.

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
    std::string caller;
    std::string reason;
    std::string feature;
    std::string cause;
  };

  // What is wrong, with neither values nor the record's name.
  static std::string CauseOf(const v1::Error& error);

  void Add(const std::string& config, const std::string& caller, const v1::Error& error);

  // Newest first.
  std::deque<Entry> List() const;

 private:
  mutable Mutex mutex_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_RECENT_ERRORS_H_

// Counts failed batches by the name of their caller.

#ifndef EXPARSE_SERVICE_METRICS_CALLERS_H_
#define EXPARSE_SERVICE_METRICS_CALLERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/base/mutex.h"

namespace exparse {

// Callers choose their own names, so only so many get a label of their own. Thread-safe.
class Callers {
 public:
  static constexpr size_t kMostLabels = 100;
  static constexpr char kUnnamed[] = "_unnamed";
  static constexpr char kOthers[] = "_other";

  struct Caller {
    std::string label;
    uint64_t failed_batches = 0;
    absl::Time last_error = {};
  };

  // The name as a log or a page may show it: short, valid UTF-8 and on one line.
  static std::string Shown(const std::string& name);

  // Notes an error in a batch, which `failed` unless bad records were skipped. Returns the caller's
  // label. When all are taken, it takes over one that has had no error for an hour.
  std::string AddError(const std::string& name, bool failed, absl::Time now);

  std::vector<Caller> List() const;

 private:
  mutable Mutex mutex_;
  std::map<std::string, Caller> callers_ ABSL_GUARDED_BY(mutex_) = {{kUnnamed, {kUnnamed}},
                                                                    {kOthers, {kOthers}}};
};

}  // namespace exparse

#endif  // EXPARSE_SERVICE_METRICS_CALLERS_H_

#include "service/metrics/callers.h"

#include "core/base/text.h"

namespace exparse {

std::string Callers::Shown(const std::string& name) {
  return name.empty() ? kUnnamed : Printable(Abridge(name));
}

std::string Callers::AddError(const std::string& name, bool failed, absl::Time now) {
  constexpr size_t kOwnLabels = 2;
  std::string label = Shown(name);
  const MutexLock lock(mutex_);
  const auto has_room = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return callers_.size() < kMostLabels + kOwnLabels || callers_.contains(label);
  };
  if (!has_room()) {
    std::erase_if(callers_, [&](const auto& entry) {
      return now - entry.second.last_error > absl::Hours(1) && entry.first != kUnnamed &&
             entry.first != kOthers;
    });
  }
  if (!has_room()) label = kOthers;
  Caller& caller = callers_[label];
  caller = {label, caller.failed_batches + (failed ? 1 : 0), now};
  return label;
}

std::vector<Callers::Caller> Callers::List() const {
  std::vector<Caller> callers;
  const MutexLock lock(mutex_);
  callers.reserve(callers_.size());
  for (const auto& [label, caller] : callers_) callers.push_back(caller);
  return callers;
}

}  // namespace exparse

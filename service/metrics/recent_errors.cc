#include "service/metrics/recent_errors.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/error.h"

namespace exparse {

std::string RecentErrors::CauseOf(const v1::Error& error) {
  if (!error.has_record_index()) return error.message();
  std::string cause = absl::StrCat(error.in_context() ? "in the shared context, " : "", "found ",
                                   error.found(), ", expected ", error.expected());
  if (!error.hint().empty()) absl::StrAppend(&cause, " (", error.hint(), ")");
  if (!error.limit().empty()) absl::StrAppend(&cause, " (", error.limit(), ")");
  return cause;
}

void RecentErrors::Add(const std::string& config, const std::string& caller,
                       const v1::Error& error) {
  constexpr size_t kMaxEntries = 50;
  Entry entry{absl::Now(),   1, config, caller, ReasonName(error.reason()), error.feature(),
              CauseOf(error)};
  // One noisy fault must not push all others off the list.
  const auto identity = [](const Entry& e) {
    return std::tie(e.config, e.caller, e.reason, e.feature);
  };
  const MutexLock lock(mutex_);
  const auto same = std::find_if(entries_.begin(), entries_.end(),
                                 [&](const Entry& e) { return identity(e) == identity(entry); });
  if (same != entries_.end()) {
    entry.times += same->times;
    entries_.erase(same);
  }
  entries_.push_front(std::move(entry));
  if (entries_.size() > kMaxEntries) entries_.pop_back();
}

std::deque<RecentErrors::Entry> RecentErrors::List() const {
  const MutexLock lock(mutex_);
  return entries_;
}

}  // namespace exparse

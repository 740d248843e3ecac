#include "io/record_copies.h"

#include <utility>

#include "core/record_batch.h"

namespace exparse {

RecordCopy RecordCopier::Copy(std::string_view record) {
  RecordCopy copy{nullptr, (record.size() + kSlack + kGrain - 1) / kGrain};
  if (copy.size_class < kClasses && !idle_[copy.size_class].empty()) {
    copy.memory = std::move(idle_[copy.size_class].back());
    idle_[copy.size_class].pop_back();
    idle_bytes_ -= copy.size_class * kGrain;
  } else {
    copy.memory = std::make_unique_for_overwrite<char[]>(copy.size_class * kGrain);
  }
  record.copy(copy.memory.get(), record.size());
  return copy;
}

void RecordCopier::Collect() {
  std::vector<std::vector<RecordCopy>> batches;
  {
    const MutexLock lock(mutex_);
    batches.swap(given_back_);
  }
  for (std::vector<RecordCopy>& batch : batches) {
    for (RecordCopy& copy : batch) {
      if (idle_bytes_ >= kMostIdleBytes) return;
      idle_[copy.size_class].push_back(std::move(copy.memory));
      idle_bytes_ += copy.size_class * kGrain;
    }
  }
}

void RecordCopier::GiveBack(std::vector<RecordCopy> copies) {
  std::erase_if(copies, [](const RecordCopy& copy) { return copy.size_class >= kClasses; });
  if (copies.empty()) return;
  const MutexLock lock(mutex_);
  given_back_.push_back(std::move(copies));
}

}  // namespace exparse

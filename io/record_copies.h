// The memory of the records in a shuffle buffer.

#ifndef EXPARSE_IO_RECORD_COPIES_H_
#define EXPARSE_IO_RECORD_COPIES_H_

#include <array>
#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "core/base/mutex.h"

namespace exparse {

// A record's bytes, with kSlack after them.
struct RecordCopy {
  std::unique_ptr<char[]> memory = nullptr;
  size_t size_class = 0;
};

// One thread makes the copies and others are done with them, which malloc serves with a lock for
// each record. Here they come back a batch at a time, and are used again.
class RecordCopier {
 public:
  // For one thread at a time.
  RecordCopy Copy(std::string_view record);
  // Makes what has been given back ready for Copy, on its thread.
  void Collect();

  // For any thread.
  void GiveBack(std::vector<RecordCopy> copies);

 private:
  static constexpr size_t kGrain = 64;
  // Longer records are few for their bytes, so malloc serves them well enough.
  static constexpr size_t kClasses = 256;
  static constexpr size_t kMostIdleBytes = size_t{4} << 20;

  std::array<std::vector<std::unique_ptr<char[]>>, kClasses> idle_;
  size_t idle_bytes_ = 0;
  Mutex mutex_;
  std::vector<std::vector<RecordCopy>> given_back_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_IO_RECORD_COPIES_H_

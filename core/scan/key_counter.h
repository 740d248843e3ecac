// Counts the distinct keys of a record that has several maps, as a concatenation of records does.

#ifndef EXPARSE_CORE_SCAN_KEY_COUNTER_H_
#define EXPARSE_CORE_SCAN_KEY_COUNTER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/scan/key_set.h"

namespace exparse {

// The methods that return a bool return false if the job has stopped. A counter can be reused.
class KeyCounter {
 public:
  // Starts a record, whose requested keys have `slots` slots.
  [[nodiscard]] bool Start(size_t slots, Allowance& allowance);
  // Makes room for the keys of up to `bytes` bytes of entries.
  [[nodiscard]] bool Reserve(size_t bytes, Allowance& allowance);

  // It only stores, since a scan would wait for any load that depends on the slot.
  void AddRequested(size_t slot) { *next_slot_++ = static_cast<uint32_t>(slot); }
  // `key` stays in place until Finish, and has 8 readable bytes after it.
  void AddOther(std::string_view key) {
    if (key.empty()) {
      has_empty_key_ = true;
      return;
    }
    *next_other_++ = key;
  }

  // Of the keys that were not requested, it leaves out those in `counted`, unless that is null.
  [[nodiscard]] bool Finish(const KeySet* counted, size_t& count, Meter& meter);

 private:
  static constexpr int kBucketBits = 11;

  static size_t BucketOf(std::string_view key);
  // Takes in the keys that were added since the last call.
  void Collect();

  uint64_t record_ = 0;  // It counts the calls of Start.
  std::vector<uint64_t> last_seen_;
  size_t requested_ = 0;
  Buffer slots_;
  uint32_t* next_slot_ = nullptr;
  Buffer others_;
  std::string_view* next_other_ = nullptr;
  std::vector<uint64_t> bucket_last_seen_;
  bool has_empty_key_ = false;
  KeySet suspects_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_KEY_COUNTER_H_

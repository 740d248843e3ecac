// A set of a record's keys.

#ifndef EXPARSE_CORE_SCAN_KEY_SET_H_
#define EXPARSE_CORE_SCAN_KEY_SET_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/base/allowance.h"
#include "core/buffer.h"

namespace exparse {

// A hash set whose memory is taken from an allowance: a record can have millions of keys.
class KeySet {
 public:
  // These return false if the job has stopped.

  // Empties the set, for some of `keys`, which stay in place.
  [[nodiscard]] bool Reset(const std::string_view* keys, Meter& meter);
  [[nodiscard]] bool Insert(size_t index, Meter& meter);

  bool Contains(std::string_view key) const { return Find(key) != 0; }
  size_t size() const { return size_; }

 private:
  // One more than a key's index, or 0 for a free slot. Protobuf limits a record to 2 GiB.
  using Slot = uint32_t;

  static bool MakeEmpty(Buffer& table, size_t slots, Meter& meter);
  std::string_view KeyIn(Slot slot) const { return keys_[slot - 1]; }
  // The slot that holds `key`, or the free one where it belongs.
  Slot& Find(std::string_view key) const;
  bool Grow(Meter& meter);

  const std::string_view* keys_ = nullptr;
  size_t size_ = 0;
  Buffer table_;
  Buffer spare_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_KEY_SET_H_

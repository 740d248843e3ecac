// Lays tensors out in a result's storage.

#ifndef EXPARSE_CORE_WRITE_ARENA_H_
#define EXPARSE_CORE_WRITE_ARENA_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/base/allowance.h"
#include "core/buffer.h"

namespace exparse {

// Hands out consecutive aligned pieces of a buffer. The buffer is reused and is
// sent whole, so the gaps between pieces are zeroed.
class Arena {
 public:
  explicit Arena(Buffer& buffer) : buffer_(buffer) { buffer.Resize(0); }

  // Makes room for `pieces` pieces with `bytes` in all. False if refused.
  [[nodiscard]] bool Reserve(size_t bytes, size_t pieces, Allowance& allowance) {
    if (!buffer_.Reserve(bytes + (pieces + 2) * Buffer::kAlignment, allowance)) return false;
    start_ = buffer_.data();
    return true;
  }

  char* Take(size_t bytes) {
    // Only large pieces gain from starting on a cache line.
    constexpr size_t kLargeBytes = 1024;
    if (bytes >= kLargeBytes) {
      Align<Buffer::kAlignment>();
    } else {
      Align<sizeof(int64_t)>();
    }
    size_ += bytes;
    return start_ + size_ - bytes;
  }

  // Pads the end, so that another arena may follow in the same message.
  void Finish() {
    Align<Buffer::kAlignment>();
    buffer_.Resize(size_);
  }

 private:
  template <size_t kBytes>
  void Align() {
    std::memset(start_ + size_, 0, kBytes);
    size_ = (size_ + kBytes - 1) & ~(kBytes - 1);
  }

  Buffer& buffer_;
  char* start_ = nullptr;
  size_t size_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_ARENA_H_

// Lays tensors out in a result's storage.

#ifndef EXPARSE_CORE_ASSEMBLE_ARENA_H_
#define EXPARSE_CORE_ASSEMBLE_ARENA_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "core/buffer.h"

namespace exparse {

// Size arithmetic that sticks at the maximum, which is past every limit.
inline size_t SaturatingAdd(size_t a, size_t b) {
  size_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::numeric_limits<size_t>::max() : sum;
}

inline size_t SaturatingMultiply(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<size_t>::max() : product;
}

// Hands out consecutive aligned pieces of a buffer. The buffer is reused and is
// sent whole, so the gaps between pieces are zeroed.
class Arena {
 public:
  explicit Arena(Buffer& buffer) : buffer_(buffer) { buffer.Resize(0); }

  // Makes room for `pieces` pieces with `bytes` in all. False if refused.
  [[nodiscard]] bool Reserve(size_t bytes, size_t pieces, Allowance& allowance) {
    return buffer_.Reserve(bytes + (pieces + 2) * Buffer::kAlignment, allowance);
  }

  char* Take(size_t bytes) {
    // Only large pieces gain from starting on a cache line.
    constexpr size_t kLargeBytes = 1024;
    if (bytes >= kLargeBytes) {
      Align<Buffer::kAlignment>();
    } else {
      Align<sizeof(int64_t)>();
    }
    char* piece = buffer_.end();
    buffer_.Resize(buffer_.size() + bytes);
    return piece;
  }

  // Pads the end, so that another arena may follow in the same message.
  void Finish() { Align<Buffer::kAlignment>(); }

 private:
  template <size_t kBytes>
  void Align() {
    const size_t size = buffer_.size();
    std::memset(buffer_.end(), 0, kBytes);
    buffer_.Resize((size + kBytes - 1) & ~(kBytes - 1));
  }

  Buffer& buffer_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ASSEMBLE_ARENA_H_

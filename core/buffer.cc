#include "core/buffer.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <limits>
#include <mutex>
#include <vector>

namespace exparse {
namespace {

// Below this, malloc's own free lists serve as well as the pool.
constexpr size_t kMinPooledBytes = size_t{64} << 10;
constexpr size_t kMinCapacity = 256;
constexpr size_t kMaxCapacity = std::numeric_limits<size_t>::max() / 4;

// Rounds up to one of four sizes per power of two, so that blocks are
// interchangeable and at most a fifth of one is waste.
size_t SizeClass(size_t bytes) {
  bytes = std::max(bytes, kMinCapacity);
  const size_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

class Pool {
 public:
  static Pool& Get() {
    static Pool* const pool = new Pool;  // Buffers may outlive static destructors.
    return *pool;
  }

  char* Take(size_t capacity) {
    if (capacity >= kMinPooledBytes) {
      const std::lock_guard lock(mutex_);
      // The newest block is the likeliest to be in cache.
      const auto it = std::find_if(idle_.rbegin(), idle_.rend(),
                                   [&](const Block& block) { return block.capacity == capacity; });
      if (it != idle_.rend()) {
        char* data = it->data;
        idle_bytes_ -= capacity;
        idle_.erase(std::next(it).base());
        return data;
      }
    }
    return static_cast<char*>(std::aligned_alloc(Buffer::kAlignment, capacity));
  }

  void Give(char* data, size_t capacity) {
    if (capacity >= kMinPooledBytes) {
      const std::lock_guard lock(mutex_);
      if (capacity <= limit_) {
        idle_.push_back({data, capacity, /*stale=*/false});
        idle_bytes_ += capacity;
        FreeOldestWhile([&](const Block&) { return idle_bytes_ > limit_; });
        return;
      }
    }
    std::free(data);
  }

  void SetLimit(size_t bytes) {
    const std::lock_guard lock(mutex_);
    limit_ = bytes;
  }

  void Trim() {
    const std::lock_guard lock(mutex_);
    FreeOldestWhile([](const Block& block) { return block.stale; });
    for (Block& block : idle_) block.stale = true;
  }

 private:
  struct Block {
    char* data;
    size_t capacity;
    bool stale;
  };

  template <typename Predicate>
  void FreeOldestWhile(Predicate more) {
    auto it = idle_.begin();
    for (; it != idle_.end() && more(*it); ++it) {
      std::free(it->data);
      idle_bytes_ -= it->capacity;
    }
    idle_.erase(idle_.begin(), it);
  }

  std::mutex mutex_;         // Guards the rest.
  std::vector<Block> idle_;  // Oldest first.
  size_t idle_bytes_ = 0;
  size_t limit_ = size_t{64} << 20;
};

}  // namespace

bool Allowance::Take(size_t bytes) {
  if (bytes > limit_ || taken_.fetch_add(bytes, std::memory_order_relaxed) > limit_ - bytes) {
    return false;
  }
  if (gate_ == nullptr || !*gate_ || (*gate_)(bytes)) return true;
  gate_refused_.store(true, std::memory_order_relaxed);
  return false;
}

bool Buffer::Grow(size_t bytes, Allowance& allowance) {
  if (bytes > kMaxCapacity) return false;
  Buffer larger;
  larger.capacity_ = SizeClass(std::max(size_ + bytes + 1, size_ * 2));
  if (!allowance.Take(larger.capacity_ - capacity_)) return false;
  larger.data_ = Pool::Get().Take(larger.capacity_);
  if (larger.data_ == nullptr) return false;
  larger.size_ = size_;
  if (size_ > 0) std::memcpy(larger.data_, data_, size_);
  swap(larger);
  return true;
}

void Buffer::Release() { Pool::Get().Give(data_, capacity_); }

void Buffer::SetPoolLimit(size_t bytes) { Pool::Get().SetLimit(bytes); }

void Buffer::TrimPool() { Pool::Get().Trim(); }

}  // namespace exparse

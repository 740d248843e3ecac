#include "core/buffer.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <limits>
#include <vector>

#include "core/base/allowance.h"
#include "core/base/mutex.h"

namespace exparse {
namespace {

// Below this, malloc's own free lists serve as well as the pool.
constexpr size_t kMinPooledBytes = size_t{64} << 10;
constexpr size_t kMaxPooledBlocks = 4096;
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
      const MutexLock lock(mutex_);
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
      const MutexLock lock(mutex_);
      if (capacity <= limit_ && idle_.size() < idle_.capacity()) {
        idle_.push_back({data, capacity, /*stale=*/false});
        idle_bytes_ += capacity;
        FreeOldest(/*stale_too=*/false);
        return;
      }
    }
    std::free(data);
  }

  void SetLimit(size_t bytes) {
    const MutexLock lock(mutex_);
    limit_ = bytes;
  }

  void Trim() {
    const MutexLock lock(mutex_);
    FreeOldest(/*stale_too=*/true);
    for (Block& block : idle_) block.stale = true;
  }

 private:
  struct Block {
    char* data;
    size_t capacity;
    bool stale;
  };

  // A child of fork must not inherit the mutex from a thread that it does not have.
  Pool() {
    idle_.reserve(kMaxPooledBlocks);  // Giving a block back must never allocate.
    const auto unlock = []() ABSL_NO_THREAD_SAFETY_ANALYSIS { Get().mutex_.unlock(); };
    pthread_atfork([]() ABSL_NO_THREAD_SAFETY_ANALYSIS { Get().mutex_.lock(); }, unlock, unlock);
  }

  void FreeOldest(bool stale_too) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    auto it = idle_.begin();
    for (; it != idle_.end() && (idle_bytes_ > limit_ || (stale_too && it->stale)); ++it) {
      std::free(it->data);
      idle_bytes_ -= it->capacity;
    }
    idle_.erase(idle_.begin(), it);
  }

  Mutex mutex_;
  std::vector<Block> idle_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  size_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t limit_ ABSL_GUARDED_BY(mutex_) = size_t{64} << 20;
};

}  // namespace

bool Buffer::Grow(size_t bytes, Allowance& allowance) {
  if (bytes > kMaxCapacity) return false;
  Buffer larger;
  larger.capacity_ = SizeClass(std::max(size_ + bytes + 1, size_ * 2));
  if (!allowance.Take(larger.capacity_ - capacity_)) return false;
  larger.data_ = Pool::Get().Take(larger.capacity_);
  if (larger.data_ == nullptr) return allowance.NoteSystemRefusal();
  larger.size_ = size_;
  if (!Meter(allowance).Copy(larger.data_, data_, size_)) return false;
  swap(larger);
  return true;
}

void Buffer::Release() { Pool::Get().Give(data_, capacity_); }

void Buffer::SetPoolLimit(size_t bytes) { Pool::Get().SetLimit(bytes); }

void Buffer::TrimPool() { Pool::Get().Trim(); }

}  // namespace exparse

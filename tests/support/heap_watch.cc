#include "tests/support/heap_watch.h"

#include <algorithm>
#include <cstdint>

#include "absl/base/config.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/allocator_interface.h>
#endif

namespace exparse::testing {
namespace {

thread_local int64_t live_bytes = 0;
thread_local int64_t peak_bytes = 0;

}  // namespace

HeapWatch::HeapWatch() {
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
  [[maybe_unused]] static const int installed = __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, size_t size) {
        peak_bytes = std::max(peak_bytes, live_bytes += static_cast<int64_t>(size));
      },
      [](const volatile void* block) {
        if (__sanitizer_get_ownership(block) != 0)
          live_bytes -= static_cast<int64_t>(__sanitizer_get_allocated_size(block));
      });
#endif
  live_bytes = peak_bytes = 0;
}

size_t HeapWatch::peak() const { return static_cast<size_t>(peak_bytes); }
size_t HeapWatch::held() const { return static_cast<size_t>(std::max<int64_t>(live_bytes, 0)); }

}  // namespace exparse::testing

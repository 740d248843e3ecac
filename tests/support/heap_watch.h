// Measures what code really allocates, to hold against what it says that it needs.

#ifndef EXPARSE_TESTS_SUPPORT_HEAP_WATCH_H_
#define EXPARSE_TESTS_SUPPORT_HEAP_WATCH_H_

#include <cstddef>

namespace exparse::testing {

// The most bytes that this thread had allocated at once since the watch was made. It needs
// AddressSanitizer's hooks, and without them is always zero. One at a time.
class HeapWatch {
 public:
  HeapWatch();

  size_t peak() const;
  // What is still allocated.
  size_t held() const;
};

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_HEAP_WATCH_H_

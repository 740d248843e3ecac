// Size arithmetic that sticks at the maximum, which is past every limit.

#ifndef EXPARSE_CORE_BASE_SATURATING_H_
#define EXPARSE_CORE_BASE_SATURATING_H_

#include <cstddef>
#include <limits>

namespace exparse {

inline size_t SaturatingAdd(size_t a, size_t b) {
  size_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? std::numeric_limits<size_t>::max() : sum;
}

inline size_t SaturatingMultiply(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<size_t>::max() : product;
}

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_SATURATING_H_

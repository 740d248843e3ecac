// Takes remainders by one divisor, with no division.

#ifndef EXPARSE_CORE_BASE_MODULUS_H_
#define EXPARSE_CORE_BASE_MODULUS_H_

#include <algorithm>
#include <cstdint>

namespace exparse {

class Modulus {
 public:
  // `divisor` is from 1 to 2^63.
  explicit Modulus(uint64_t divisor) : divisor_(divisor), reciprocal_(UINT64_MAX / divisor) {}

  uint64_t RemainderOf(uint64_t number) const {
    // The quotient is right, or one too small.
    const auto quotient = static_cast<uint64_t>(__uint128_t{number} * reciprocal_ >> 64);
    const uint64_t remainder = number - quotient * divisor_;
    return std::min(remainder, remainder - divisor_);
  }

 private:
  uint64_t divisor_;
  uint64_t reciprocal_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_BASE_MODULUS_H_

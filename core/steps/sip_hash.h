// The hash behind TensorFlow's salted buckets.

#ifndef EXPARSE_CORE_STEPS_SIP_HASH_H_
#define EXPARSE_CORE_STEPS_SIP_HASH_H_

#include <array>
#include <cstdint>
#include <string_view>

namespace exparse {

// SipHash-2-4. It is written out here because setting up OpenSSL's takes several times as long as
// hashing a word does.
uint64_t SipHash(const std::array<uint64_t, 2>& key, std::string_view bytes);

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_SIP_HASH_H_

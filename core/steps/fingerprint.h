// The hash behind TensorFlow's string buckets.

#ifndef EXPARSE_CORE_STEPS_FINGERPRINT_H_
#define EXPARSE_CORE_STEPS_FINGERPRINT_H_

#include <cstdint>
#include <string_view>

namespace exparse {

// FarmHash's Fingerprint64, whose values are frozen for good. It is written out here because the
// image and the wheel are built from conda-forge alone, which has no FarmHash.
uint64_t Fingerprint64(std::string_view bytes);

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_FINGERPRINT_H_

// Bounds the size of a program before it is built.

#ifndef EXPARSE_CORE_COMPILE_PROGRAM_SIZE_H_
#define EXPARSE_CORE_COMPILE_PROGRAM_SIZE_H_

#include <cstddef>

#include "core/base/allowance.h"
#include "exparse/v1/config.pb.h"
#include "exparse/v1/tensor.pb.h"

namespace exparse {

// The work of compiling or measuring a feature, apart from its defaults.
inline constexpr size_t kFeatureWork = 256 * Meter::kStep;

// The most tensors that a feature has.
size_t MostTensors(const v1::FeatureSpec& spec, v1::Section section);

}  // namespace exparse

#endif  // EXPARSE_CORE_COMPILE_PROGRAM_SIZE_H_

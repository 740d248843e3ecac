// Compiles a feature's default or padding into elements.

#ifndef EXPARSE_CORE_COMPILE_FILL_H_
#define EXPARSE_CORE_COMPILE_FILL_H_

#include <cstddef>
#include <string>
#include <vector>

#include "core/base/allowance.h"
#include "core/compile/program.h"

namespace exparse {

// Sets the fill of `feature`, whose steps are made, for values of `dtype`. Its strings view a new
// element of `owner`.
void CompileFill(const v1::FeatureSpec& spec, DType dtype, Program::Feature& feature,
                 std::vector<std::string>& owner, Meter& meter);

// What a spec's fill is made of.
struct FillSize {
  size_t numbers;
  size_t strings;
  size_t string_bytes;
};
FillSize MeasureFill(const v1::FeatureSpec& spec);

}  // namespace exparse

#endif  // EXPARSE_CORE_COMPILE_FILL_H_

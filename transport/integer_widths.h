// Lets integer tensors travel at fewer bytes for each element than their dtypes have.

#ifndef EXPARSE_TRANSPORT_INTEGER_WIDTHS_H_
#define EXPARSE_TRANSPORT_INTEGER_WIDTHS_H_

#include <string_view>

#include "core/base/allowance.h"
#include "core/dtype.h"

namespace exparse {

constexpr bool IsInteger(DType dtype) {
  return dtype != v1::DATA_TYPE_STRING && dtype != v1::DATA_TYPE_BOOL && !IsFloating(dtype);
}

// The narrowest type that holds all the integers in `content`, or `dtype` if none is narrower.
DType NarrowestType(DType dtype, std::string_view content, Meter& meter);

// Converts each of the integers in `content` to the type `to`. If that is the narrower, `out` may
// overlap `content`, and then must not lie after its start. Returns false if the job is cancelled.
[[nodiscard]] bool ConvertIntegers(DType from, std::string_view content, DType to, char* out,
                                   Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_INTEGER_WIDTHS_H_

// The format strings that Arrow's C data interface gives to numbers.

#ifndef EXPARSE_CORE_COLUMNS_ARROW_FORMATS_H_
#define EXPARSE_CORE_COLUMNS_ARROW_FORMATS_H_

#include <array>
#include <utility>

#include "core/dtype.h"

namespace exparse {

inline constexpr std::array<std::pair<DType, const char*>, 11> kArrowNumberFormats = {{
    {v1::DATA_TYPE_INT8, "c"},
    {v1::DATA_TYPE_UINT8, "C"},
    {v1::DATA_TYPE_INT16, "s"},
    {v1::DATA_TYPE_UINT16, "S"},
    {v1::DATA_TYPE_INT32, "i"},
    {v1::DATA_TYPE_UINT32, "I"},
    {v1::DATA_TYPE_INT64, "l"},
    {v1::DATA_TYPE_UINT64, "L"},
    {v1::DATA_TYPE_FLOAT16, "e"},
    {v1::DATA_TYPE_FLOAT32, "f"},
    {v1::DATA_TYPE_FLOAT64, "g"},
}};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_ARROW_FORMATS_H_

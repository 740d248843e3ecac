// Element types.

#ifndef EXPARSE_CORE_DTYPE_H_
#define EXPARSE_CORE_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "exparse/v1/tensor.pb.h"

namespace exparse {

using DType = v1::DataType;

// IEEE binary16. Compilers offer it as an extension, which on Arm has the standard name only from
// GCC 13 on.
#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

// "int64" for DATA_TYPE_INT64, and so on.
std::string DTypeName(DType dtype);

// The inverse of DTypeName, in any letter case.
std::optional<DType> ParseDType(const std::string& name);

constexpr bool IsFloating(DType dtype) {
  return dtype == v1::DATA_TYPE_FLOAT16 || dtype == v1::DATA_TYPE_FLOAT32 ||
         dtype == v1::DATA_TYPE_FLOAT64;
}

// Returns visit(T{}), where T is the C++ type of `dtype`, which is numeric. A bool is a uint8_t
// that is 0 or 1.
template <typename Visitor>
constexpr auto VisitNumeric(DType dtype, Visitor visit) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type.
  switch (dtype) {
    case v1::DATA_TYPE_FLOAT16: return visit(Half{});
    case v1::DATA_TYPE_FLOAT32: return visit(float{});
    case v1::DATA_TYPE_FLOAT64: return visit(double{});
    case v1::DATA_TYPE_INT8: return visit(int8_t{});
    case v1::DATA_TYPE_INT16: return visit(int16_t{});
    case v1::DATA_TYPE_INT32: return visit(int32_t{});
    case v1::DATA_TYPE_INT64: return visit(int64_t{});
    case v1::DATA_TYPE_UINT16: return visit(uint16_t{});
    case v1::DATA_TYPE_UINT32: return visit(uint32_t{});
    case v1::DATA_TYPE_UINT64: return visit(uint64_t{});
    default: return visit(uint8_t{});
  }
  // NOLINTEND(bugprone-branch-clone)
}

// The bytes in one element of a numeric dtype.
constexpr size_t SizeOf(DType dtype) {
  return VisitNumeric(dtype, [](auto element) { return sizeof(element); });
}

// The field of v1::Tensor, and of TensorFlow's TensorProto, that lists elements of `dtype`.
constexpr int TypedValuesField(DType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_FLOAT16: return v1::Tensor::kHalfValFieldNumber;
    case v1::DATA_TYPE_FLOAT32: return v1::Tensor::kFloatValFieldNumber;
    case v1::DATA_TYPE_FLOAT64: return v1::Tensor::kDoubleValFieldNumber;
    case v1::DATA_TYPE_STRING: return v1::Tensor::kStringValFieldNumber;
    case v1::DATA_TYPE_INT64: return v1::Tensor::kInt64ValFieldNumber;
    case v1::DATA_TYPE_BOOL: return v1::Tensor::kBoolValFieldNumber;
    case v1::DATA_TYPE_UINT32: return v1::Tensor::kUint32ValFieldNumber;
    case v1::DATA_TYPE_UINT64: return v1::Tensor::kUint64ValFieldNumber;
    default: return v1::Tensor::kIntValFieldNumber;
  }
}

// True if T holds one element of `dtype`, as `long` and `long long` both do of int64.
template <typename T>
constexpr bool IsElementOf(DType dtype) {
  return dtype != v1::DATA_TYPE_STRING && VisitNumeric(dtype, []<typename Element>(Element) {
           return sizeof(T) == sizeof(Element) &&
                  std::is_integral_v<T> == std::is_integral_v<Element> &&
                  std::is_unsigned_v<T> == std::is_unsigned_v<Element>;
         });
}

// The dtype whose elements are of the arithmetic type T.
template <typename T>
consteval DType DTypeOf() {
  for (int number = 1;; ++number) {
    // VisitNumeric takes any number that is no dtype for uint8, so that one is tried first.
    const auto dtype = number == 1 ? v1::DATA_TYPE_UINT8 : static_cast<DType>(number - 1);
    if (IsElementOf<T>(dtype)) return dtype;
  }
}

}  // namespace exparse

#endif  // EXPARSE_CORE_DTYPE_H_

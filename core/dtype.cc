#include "core/dtype.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace exparse {
namespace {

constexpr char kEnumPrefix[] = "DATA_TYPE_";

}  // namespace

std::string DTypeName(DType dtype) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::DataType_Name(dtype), kEnumPrefix));
}

std::optional<DType> ParseDType(const std::string& name) {
  DType dtype = v1::DATA_TYPE_UNSPECIFIED;
  const bool known = v1::DataType_Parse(kEnumPrefix + absl::AsciiStrToUpper(name), &dtype);
  if (!known || dtype == v1::DATA_TYPE_UNSPECIFIED) return std::nullopt;
  return dtype;
}

}  // namespace exparse

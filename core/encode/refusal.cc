#include "core/encode/refusal.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {
namespace {

v1::Error ErrorIn(std::string_view column, const std::string& rest) {
  v1::Error error = ErrorOf(Refusal(v1::REASON_INVALID_REQUEST, "column " + Quote(column) + rest));
  SetFeature(error, column);
  return error;
}

}  // namespace

absl::Status CannotEncode(std::string_view column, size_t row, const std::string& cause) {
  v1::Error error = ErrorIn(column, absl::StrCat(", row ", row, ": ", cause));
  error.set_record_index(static_cast<int64_t>(row));
  return ToStatus(error);
}

absl::Status CannotEncode(std::string_view column, const std::string& cause) {
  return ToStatus(ErrorIn(column, ": " + cause));
}

std::string Unstorable(const std::string& type) {
  return "a record holds integers, floats and strings, and this is " + type +
         "; convert it to one of those";
}

}  // namespace exparse

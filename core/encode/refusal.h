// Says which value cannot be encoded, and why.

#ifndef EXPARSE_CORE_ENCODE_REFUSAL_H_
#define EXPARSE_CORE_ENCODE_REFUSAL_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"

#include "core/dtype.h"

namespace exparse {

// The error names the column and the row, and never quotes the value.
absl::Status CannotEncode(std::string_view column, size_t row, const std::string& cause);
// For a fault of a column as a whole.
absl::Status CannotEncode(std::string_view column, const std::string& cause);

// The causes that every source of columns can meet.
inline constexpr char kOutsideInt64[] = "the integer is outside the range of int64";
inline constexpr char kNullInList[] = "a list holds a null, which a record cannot store";
inline constexpr char kListInList[] =
    "a list holds further lists, but a feature is one flat list; flatten it, or encode it as a "
    "feature list";
inline constexpr char kNotSteps[] = "a feature list must be a list of steps";
// `type` is such as "a timestamp".
std::string Unstorable(const std::string& type);

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODE_REFUSAL_H_

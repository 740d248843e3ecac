#include "core/encode/refusal.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {
namespace {

v1::Error ErrorIn(std::string_view column, const std::string& rest) {
  constexpr size_t kMaxNameBytes = 1000;
  v1::Error error = ErrorOf(Refusal(v1::REASON_INVALID_REQUEST, "column " + Quote(column) + rest));
  error.set_feature(Abridge(column, kMaxNameBytes));
  return error;
}

}  // namespace

size_t RowOf(absl::Span<const Level> levels, size_t child) {
  for (size_t depth = levels.size(); depth-- > 0;) {
    const Level& level = levels[depth];
    if (level.offsets != nullptr) {
      const int64_t* ends = level.offsets + 1;
      child = static_cast<size_t>(
          std::upper_bound(ends, ends + level.count, static_cast<int64_t>(child)) - ends);
    }
    child = level.row(child);
  }
  return child;
}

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

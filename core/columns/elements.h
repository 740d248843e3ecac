// The elements of columns, and how a fill is repeated.

#ifndef EXPARSE_CORE_COLUMNS_ELEMENTS_H_
#define EXPARSE_CORE_COLUMNS_ELEMENTS_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/dtype.h"
#include "core/record_batch.h"

namespace exparse {

// Empty things point here, so that they have slack after them too.
inline constexpr std::array<char, kSlack> kNothing{};

// A string value until the output is written. One that is shorter than kSlack has kSlack readable
// bytes after it.
struct StringRef {
  const char* data;
  size_t size;
};

// The bytes of one element of a column.
inline size_t WidthOf(DType dtype) {
  return dtype == v1::DATA_TYPE_STRING ? sizeof(StringRef) : SizeOf(dtype);
}

// The elements of a string column.
inline absl::Span<const StringRef> AsStrings(std::string_view elements) {
  return {reinterpret_cast<const StringRef*>(elements.data()), elements.size() / sizeof(StringRef)};
}

// Writes `bytes` bytes of `pattern` over and over. `bytes` is a whole number of
// patterns. False if the job is cancelled.
[[nodiscard]] inline bool Repeat(std::string_view pattern, size_t bytes, char* out, Meter& meter) {
  if (bytes == 0) return true;
  bool copied = meter.Copy(out, pattern.data(), pattern.size());
  for (size_t done = pattern.size(); copied && done < bytes; done *= 2)
    copied = meter.Copy(out + done, out, std::min(done, bytes - done));
  return copied;
}

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_ELEMENTS_H_

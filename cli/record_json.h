// The JSON that `exparse parse` and `exparse show` print. docs/reference/commands.md defines it.

#ifndef EXPARSE_CLI_RECORD_JSON_H_
#define EXPARSE_CLI_RECORD_JSON_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "core/plan.h"

namespace exparse {

// `tensors` are those of one record, parsed with `single`.
void AppendRecordJson(const Plan& plan, absl::Span<const Tensor> tensors, std::string& out);

// A JSON string, or {"base64": ...} if `bytes` are not UTF-8.
void AppendBytesJson(std::string_view bytes, std::string& out);

// The shortest number that reads back the same, or "NaN", "Infinity", "-Infinity".
void AppendFloatJson(float value, std::string& out);

// A list of what append(i) adds, for each i from `first` up to `end`.
template <typename AppendItem>
void AppendList(int64_t first, int64_t end, std::string& out, AppendItem append) {
  out += '[';
  for (int64_t i = first; i < end; ++i) {
    if (i > first) out += ',';
    append(i);
  }
  out += ']';
}

}  // namespace exparse

#endif  // EXPARSE_CLI_RECORD_JSON_H_

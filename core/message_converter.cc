#include "core/message_converter.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "core/parser.h"

namespace exparse {
namespace {

template <typename Message>
absl::Status Convert(const Plan& plan, RecordKind kind, absl::Span<const Message> messages,
                     const ParseOptions& options, Result& result) {
  if (plan.kind() != kind) {
    result = {};
    return Refusal(v1::REASON_INVALID_REQUEST,
                   absl::StrCat("the config is of kind ", NameOf(plan.kind())));
  }
  std::vector<std::string> records(messages.size());
  for (size_t i = 0; i < records.size(); ++i) {
    if (messages[i].SerializeToString(&records[i])) continue;
    result = {};
    return Refusal(v1::REASON_INVALID_REQUEST,
                   absl::StrCat("record ", i, " is larger than protobuf's limit of 2 GiB"));
  }
  return Parser().Parse(plan, RecordBatch(records), options, result);
}

}  // namespace

absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::Example> records,
                             const ParseOptions& options, Result& result) {
  return Convert(plan, RecordKind::kExample, records, options, result);
}

absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::SequenceExample> records,
                             const ParseOptions& options, Result& result) {
  return Convert(plan, RecordKind::kSequenceExample, records, options, result);
}

absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::ExampleListWithContext> records,
                             const ParseOptions& options, Result& result) {
  return Convert(plan, RecordKind::kExampleList, records, options, result);
}

}  // namespace exparse

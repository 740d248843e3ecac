// Makes the parser's tensors from records that are already deserialized.
// With serialized records at hand, use Parser: this serializes them first, which takes longer than
// the parse.

#ifndef EXPARSE_CORE_MESSAGE_CONVERTER_H_
#define EXPARSE_CORE_MESSAGE_CONVERTER_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/parse_options.h"
#include "core/plan.h"
#include "core/result.h"
#include "exparse/v1/record.pb.h"

namespace exparse {

// As Parser::Parse, for a plan of the messages' kind. These functions are thread-safe.
absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::Example> records,
                             const ParseOptions& options, Result& result);
absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::SequenceExample> records,
                             const ParseOptions& options, Result& result);
absl::Status ConvertMessages(const Plan& plan, absl::Span<const v1::ExampleListWithContext> records,
                             const ParseOptions& options, Result& result);

}  // namespace exparse

#endif  // EXPARSE_CORE_MESSAGE_CONVERTER_H_

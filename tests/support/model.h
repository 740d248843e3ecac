// The model that the parser is tested against. It makes tensors from deserialized records in the
// plainest way. It takes the config and the tensors' names from a Plan, and shares no decoding,
// compiling, hashing or writing with the parser.

#ifndef EXPARSE_TESTS_SUPPORT_MODEL_H_
#define EXPARSE_TESTS_SUPPORT_MODEL_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cli/record_parts.h"
#include "core/parse_options.h"
#include "core/plan.h"
#include "core/result.h"

namespace exparse::testing {

// As Parser::Parse with `skip_bad_records`. Errors have only a record, a reason and a feature.
// Returns nothing if the records hold something that the model does not judge.
std::optional<absl::Status> ParseByModel(const Plan& plan, absl::Span<const RecordParts> records,
                                         const ParseOptions& options, Result& result);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_MODEL_H_

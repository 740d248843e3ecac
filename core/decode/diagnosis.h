// Puts a refused record's faults into words. None of this runs until one fails.

#ifndef EXPARSE_CORE_DECODE_DIAGNOSIS_H_
#define EXPARSE_CORE_DECODE_DIAGNOSIS_H_

#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "core/compile/program.h"
#include "core/decode/fault.h"
#include "exparse/v1/error.pb.h"

namespace exparse {

// `faults` are all of one record. The error is about the first, with a hint if
// its cause is plain, and names the features of the others. The first `context_bytes` of the record
// are a shared context that may be at fault.
v1::Error Diagnose(const Program& program, std::string_view record, size_t context_bytes,
                   std::optional<std::string_view> record_name, absl::Span<const Fault> faults);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_DIAGNOSIS_H_

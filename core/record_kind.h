// Tells the three kinds of record apart by their bytes alone.

#ifndef EXPARSE_CORE_RECORD_KIND_H_
#define EXPARSE_CORE_RECORD_KIND_H_

#include <optional>
#include <string_view>

#include "core/config/canonical.h"

namespace exparse {

// The kind that `record` looks like, or nothing if it is empty or damaged. A
// SequenceExample with no feature lists looks like an Example.
std::optional<RecordKind> GuessRecordKind(std::string_view record);

}  // namespace exparse

#endif  // EXPARSE_CORE_RECORD_KIND_H_

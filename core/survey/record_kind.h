// Tells the three kinds of record apart by their bytes alone.

#ifndef EXPARSE_CORE_SURVEY_RECORD_KIND_H_
#define EXPARSE_CORE_SURVEY_RECORD_KIND_H_

#include <optional>
#include <string_view>

#include "core/base/allowance.h"
#include "core/plan.h"

namespace exparse {

// The kind that `record` looks like, or nothing if it is empty or damaged, or the job is cancelled.
// A SequenceExample with no feature lists looks like an Example.
std::optional<RecordKind> GuessRecordKind(std::string_view record, Meter* meter = nullptr);

// What a record shows about its file. Protobuf reads almost any message as a record with no
// features, which defaults would then hide.
enum class RecordContent : uint8_t {
  kNothingToTell,  // It is empty or damaged, or has only keys with no kind.
  kFeatures,
  kOtherKind,  // It has no features as `kind`, and has some as the kind that it looks like.
  kOtherMessage,
};

RecordContent ContentOf(std::string_view record, RecordKind kind);

}  // namespace exparse

#endif  // EXPARSE_CORE_SURVEY_RECORD_KIND_H_

#include "analysis/batch_checker.h"

#include <array>

#include "core/error.h"

namespace exparse {

absl::Status BatchChecker::Check(const RecordBatch& records, Visitor visit) {
  return CheckPart(records, 0, records.size(), visit);
}

absl::Status BatchChecker::CheckPart(const RecordBatch& records, size_t first, size_t count,
                                     Visitor visit) {
  // Padding can make a batch far larger than its records are alone. Such a batch is halved.
  constexpr size_t kMaxPartBytes = size_t{32} << 20;
  absl::Status status = parser_.Parse(
      *plan_, records.Slice(first, count),
      {.skip_bad_records = true, .max_output_bytes = count > 1 ? kMaxPartBytes : kMaxOutputBytes},
      result_);
  // A partition may be refused only because this limit allows fewer rows than the real one.
  const bool met_limit = ErrorReason(status) == v1::REASON_LIMIT ||
                         result_.refusals.by_reason[v1::REASON_PARTITION] > 0;
  if (met_limit && count > 1) {
    EXPARSE_RETURN_IF_ERROR(CheckPart(records, first, count / 2, visit));
    return CheckPart(records, first + count / 2, count - count / 2, visit);
  }
  if (!status.ok() && !met_limit) return status;
  if (!status.ok()) result_.valid.assign(1, 0);
  visit(first, result_);
  return absl::OkStatus();
}

absl::Status BatchChecker::CheckOne(std::string_view record) {
  Result result;
  return parser_.Parse(*plan_, RecordBatch(std::array{record}), {.statistics = false}, result);
}

}  // namespace exparse

// Finds the records of a batch that a parse would refuse.

#ifndef EXPARSE_ANALYSIS_BATCH_CHECKER_H_
#define EXPARSE_ANALYSIS_BATCH_CHECKER_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/parser.h"

namespace exparse {

// A record is judged as if it were parsed alone. For one thread at a time.
class BatchChecker {
 public:
  // `result` is of the records from `first` on, and its `valid` tells which of them are good. It
  // has no tensors or statistics if it is of one record that is refused for its size.
  using Visitor = absl::FunctionRef<void(size_t first, const Result& result)>;

  explicit BatchChecker(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  // Visits consecutive parts of the batch. Fails only for a lack of memory.
  absl::Status Check(const RecordBatch& records, Visitor visit);
  // The error of a record that is parsed alone, or OK.
  absl::Status CheckOne(std::string_view record);

 private:
  absl::Status CheckPart(const RecordBatch& records, size_t first, size_t count, Visitor visit);

  const std::shared_ptr<const Plan> plan_;
  Parser parser_;
  Result result_;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_BATCH_CHECKER_H_

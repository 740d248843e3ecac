// Parses batches of serialized records into Arrow record batches.

#ifndef EXPARSE_CORE_TABLE_TABLE_PARSER_H_
#define EXPARSE_CORE_TABLE_TABLE_PARSER_H_

#include <cstddef>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "core/parser.h"
#include "core/table/table_plan.h"
#include "core/write/arrow_writer.h"

namespace exparse {

struct TableBatch {
  // It owns its memory. Its schema depends on the plan alone, so an empty batch tells it.
  std::unique_ptr<ArrowExport> arrow;
  size_t memory_bytes = 0;
};

// It works on the caller's thread and owns its working memory, so use one per thread and reuse it.
class TableParser {
 public:
  // A record at fault fails the batch as in Parser::Parse. So does a string that is not UTF-8 in a
  // column of text, with REASON_DTYPE, and a key that the plan refuses, with no reason. A batch
  // with a shared context is refused.
  absl::StatusOr<TableBatch> Parse(const TablePlan& table, const RecordBatch& records,
                                   std::function<bool()> cancelled = {});

 private:
  Parser parser_;
  Result result_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_TABLE_TABLE_PARSER_H_

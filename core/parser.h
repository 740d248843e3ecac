// Parses batches of serialized records into tensors. Start reading here.
//
//   auto plan = exparse::Plan::Compile(config);
//   exparse::Parser parser;
//   exparse::Result result;
//   absl::Status status = parser.Parse(**plan, exparse::RecordBatch(records), {}, result);
//   absl::Span<const int64_t> ages = result.Find("age")->values<int64_t>();

#ifndef EXPARSE_CORE_PARSER_H_
#define EXPARSE_CORE_PARSER_H_

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "core/parse_options.h"
#include "core/plan.h"
#include "core/record_batch.h"
#include "core/result.h"
#include "core/thread_pool.h"

namespace exparse {

class ChunkSink;
struct Kernels;

struct ParserOptions {
  // Splits large batches among these threads. Must outlive the parser.
  ThreadPool* pool = nullptr;
  // A smaller share of a batch is not worth waking a thread for.
  size_t min_bytes_per_thread = size_t{384} << 10;
  // The most working memory to keep from one batch for the next.
  size_t max_retained_bytes = size_t{32} << 20;
  // When false, the general decoder does everything. The results are the same.
  bool fast_path = true;
};

// Owns its working memory, so use one per thread and reuse it.
class Parser {
 public:
  explicit Parser(const ParserOptions& options = {});
  Parser(Parser&&) noexcept;
  Parser& operator=(Parser&&) noexcept;
  ~Parser();

  // Fills `result`, which then needs neither `plan` nor `records`. The tensors
  // and errors are the same for any number of threads.
  //
  // On failure `result` has no tensors, and ErrorOf(status) gives the details. If
  // a record was at fault it is the first bad one, and is in result.refusals too.
  absl::Status Parse(const Plan& plan, const RecordBatch& records, const ParseOptions& options,
                     Result& result) {
    return Parse(plan, records, options, result, nullptr);
  }

 private:
  friend class TableParser;
  class Workspace;

  // With a `sink`, the columns go to it, and `result` gets no tensors.
  absl::Status Parse(const Plan& plan, const RecordBatch& records, const ParseOptions& options,
                     Result& result, ChunkSink* sink);

  ParserOptions options_;
  const Kernels* kernels_;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_PARSER_H_

// One pass over files, in batches and on every core. Each analysis is built on it.

#ifndef EXPARSE_ANALYSIS_PASS_H_
#define EXPARSE_ANALYSIS_PASS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "analysis/sampling.h"
#include "io/batch_pipeline.h"

namespace exparse {

// What an analysis reads.
struct Inputs {
  std::vector<Source> sources;
  uint64_t limit = UINT64_MAX;  // Of records, in all.
  size_t max_record_bytes = ReadOptions().max_record_bytes;
  size_t threads = 1;
  // If given, it is told how many records are done so far, on the caller's thread.
  std::function<void(uint64_t records)> progress = {};
  std::optional<Sample> sample = {};  // Without it, the files are read whole.
  bool may_be_empty = false;          // Having no records at all is no error.
  // If given, it is asked often on the caller's thread. True ends the pass with CANCELLED.
  ShouldStop stop = {};
};

// Summarizes each batch on some thread, and calls merge(summary) on this one, in the order of the
// files. The batches never depend on the number of threads, so neither does the result.
//
// Fails as `merge` does, with DATA_LOSS for a file that cannot be read to its end, and with
// INVALID_ARGUMENT if a file holds another message than `kind`, or if there are no records at all.
// A file's error has its place attached.
absl::Status RunPass(const Inputs& inputs, std::optional<RecordKind> kind,
                     const std::function<BatchPipeline::Processor()>& make_summarizer,
                     absl::FunctionRef<absl::Status(BatchPipeline::Output&)> merge);

absl::Status NoRecordsError(size_t files);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_PASS_H_

// One pass from files to tensors. Start reading here.
//
// The stages can each be used alone: find_files.h finds the files, selection.h chooses a shard's
// records, record_reader.h reads one file, prefetcher.h fetches remote ones ahead, interleaver.h
// merges several, batcher.h orders records into batches, and batch_pipeline.h runs the last four on
// threads. This stage adds the parse.

#ifndef EXPARSE_IO_EPOCH_READER_H_
#define EXPARSE_IO_EPOCH_READER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "core/parse_options.h"
#include "core/result.h"
#include "io/batch_pipeline.h"

namespace exparse {

class EpochReader : public BatchPipeline {
 public:
  struct Parsed : Output {
    size_t records = 0;
    absl::Status status;
    Result result;
    std::vector<RecordPlace> refused;  // Parallel to result.refusals.errors.
    Position after;
  };

  // Files that do not hold the plan's kind of record are refused, whatever `options.check` says.
  EpochReader(const std::shared_ptr<const Plan>& plan, Selection selection, Options options,
              const ParseOptions& parse = {});

  // The next batch, or null after the last.
  std::unique_ptr<Parsed> TakeParsed() {
    return std::unique_ptr<Parsed>(static_cast<Parsed*>(Take().release()));
  }
};

}  // namespace exparse

#endif  // EXPARSE_IO_EPOCH_READER_H_

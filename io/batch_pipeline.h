// Reads files into batches and processes them, on background threads.

#ifndef EXPARSE_IO_BATCH_PIPELINE_H_
#define EXPARSE_IO_BATCH_PIPELINE_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "io/batcher.h"
#include "io/checked_reader.h"

namespace exparse {

// Its threads read and inflate files, form batches and process them, each doing whichever is needed
// most. Batches are formed by one thread at a time, from blocks in a fixed order, so they never
// depend on the threads. Memory is bounded by the shuffle buffer, and by what each thread may work
// ahead.
class BatchPipeline {
 public:
  struct Options {
    EpochOptions epoch;
    Position start = {};
    ContentCheck check = {};
    size_t max_record_bytes = ReadOptions().max_record_bytes;
    size_t threads = 1;
    // One of the `threads` is the caller's, while it waits. With one thread, nothing then runs
    // between its calls, and nothing can end a wait for a stalled file.
    bool caller_works = false;
  };

  // What is made of one batch.
  struct Output {
    virtual ~Output() = default;
    size_t memory_bytes = 0;
  };

  // A batch, with what its processing needs to know.
  struct Input {
    const FileBatch& batch;
    absl::FunctionRef<RecordPlace(size_t index)> place_of;
    const ShouldStop& stop;
  };
  using Processor = std::function<std::unique_ptr<Output>(const Input&)>;

  // Each thread calls `make_processor` once. Both functions may outlive the pipeline.
  BatchPipeline(Selection selection, const Options& options,
                std::function<Processor()> make_processor);
  // Stops the threads. One that a source keeps for over a second is left to end by itself.
  ~BatchPipeline();

  // The rest is thread-safe. This is true once Take has its answer, and false if `patience` ends.
  bool Wait(std::chrono::milliseconds patience);
  // The next batch's output, or null after the last.
  std::unique_ptr<Output> Take();
  // After the last batch: why the epoch ended early, if it did. That is a file's error, or a
  // status: INVALID_ARGUMENT for a start that does not fit the files, or
  // RESOURCE_EXHAUSTED.
  std::optional<ReadError> read_error() const;
  absl::Status status() const;
  // Whichever of the two there is, or OK.
  absl::Status outcome() const;

 private:
  class State;

  std::shared_ptr<State> state_;  // The threads share it.
  std::vector<std::thread> threads_;
};

}  // namespace exparse

#endif  // EXPARSE_IO_BATCH_PIPELINE_H_

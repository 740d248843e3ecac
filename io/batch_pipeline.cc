#include "io/batch_pipeline.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <new>
#include <utility>

#include "core/base/allowance.h"
#include "core/base/mutex.h"
#include "core/base/threads.h"
#include "io/prefetcher.h"

namespace exparse {
namespace {

// How far a file is read ahead, which interleaved files share. A compressed one gets more, since
// the only way to inflate on several threads is to start on the next files.
constexpr size_t kAheadBytes = size_t{1} << 20;
constexpr size_t kAheadBytesIfCompressed = size_t{8} << 20;
// Every thread may have a batch. These bound the further ones that wait for the caller.
constexpr size_t kSpareBatchesPerThread = 8;
constexpr size_t kSpareBatchBytes = size_t{4} << 20;

// Each interleaved file holds a few blocks, so those are smaller.
size_t BlockBytes(size_t streams) {
  constexpr size_t kLeastBytes = size_t{64} << 10;
  return std::max(ReadOptions().block_bytes / std::bit_floor(streams), kLeastBytes);
}

}  // namespace

class BatchPipeline::State {
 public:
  State(Selection selection, const Options& options, std::function<Processor()> make_processor)
      : make_processor_(std::move(make_processor)),
        selection_(std::move(selection)),
        options_(options),
        // A file that has grown would shift the records that a position or the counts describe.
        reading_{options.max_record_bytes, [this] { return stopping_.load(); },
                 /*exact_sizes=*/options.start.delivered > 0,
                 BlockBytes(selection_.streams.size())},
        batcher_(selection_, options.epoch, options.start),
        open_per_stream_(1 + options.threads / selection_.streams.size()),
        ahead_bytes_((options.threads + 1) * kAheadBytesIfCompressed) {
    const MutexLock lock(mutex_);
    const std::vector<Cursor> cursors = CursorsOf(selection_, options.start);
    FetchAhead(selection_, cursors);
    for (size_t i = 0; i < cursors.size(); ++i) {
      streams_.push_back({cursors[i].at, selection_.streams[i].end});
      OpenFiles(streams_.back());
    }
  }

  void Work() {
    pthread_setname_np(pthread_self(), "exparse-files");
    const MutexLock lock(mutex_);
    ++working_;
    try {
      const Processor processor = make_processor_();
      while (!stopping_) {
        if (!Step(processor)) work_.Wait(mutex_);
      }
    } catch (const std::bad_alloc&) {
      Abort(std::exchange(out_of_memory_, absl::OkStatus()));
    }
    --working_;
    ready_.NotifyAll();
  }

  void Fail(absl::Status status) {
    const MutexLock lock(mutex_);
    Abort(std::move(status));
  }

  // False if a thread is still at work at the deadline.
  bool Stop(std::chrono::steady_clock::time_point deadline) {
    const MutexLock lock(mutex_);
    Abort(absl::CancelledError());
    while (working_ > 0 && ready_.WaitUntil(mutex_, deadline)) {
    }
    return working_ == 0;
  }

  bool Wait(std::chrono::milliseconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    const MutexLock lock(mutex_);
    while (!HasAnswer() && patience.count() > 0 &&
           (Help() ? std::chrono::steady_clock::now() < deadline
                   : ready_.WaitUntil(mutex_, deadline))) {
    }
    return HasAnswer();
  }

  std::unique_ptr<Output> Take() {
    const MutexLock lock(mutex_);
    while (!HasAnswer()) {
      if (!Help()) ready_.Wait(mutex_);
    }
    if (stopping_ || jobs_.empty()) return nullptr;
    std::unique_ptr<Output> output = std::move(jobs_.front().output);
    job_bytes_ -= jobs_.front().bytes;
    jobs_.pop_front();
    --jobs_started_;
    if (CanBatch()) work_.NotifyOne();
    return output;
  }

  std::optional<ReadError> read_error() const {
    const MutexLock lock(mutex_);
    return read_error_;
  }
  absl::Status status() const {
    const MutexLock lock(mutex_);
    return status_;
  }

 private:
  struct OpenFile {
    size_t index;                           // In the selection's files.
    std::unique_ptr<CheckedReader> reader;  // Null once it has ended.
    bool busy = false;
    bool compressed = false;
    std::deque<std::shared_ptr<const RecordBlock>> blocks = {};
    size_t bytes = 0;
    std::optional<ReadError> error = {};
  };
  struct Stream {
    RecordPosition next;  // Where to open the next file.
    size_t end;
    std::deque<OpenFile> open = {};
  };
  struct Job {
    std::unique_ptr<FileBatch> batch;
    size_t bytes;
    std::unique_ptr<Output> output = nullptr;
  };

  void Abort(absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    status_.Update(std::move(status));
    stopping_ = true;
    work_.NotifyAll();
  }

  bool HasAnswer() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_ || (jobs_.empty() ? batched_all_ : jobs_.front().output != nullptr);
  }

  void OpenFiles(Stream& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (RecordPosition& next = stream.next;
         stream.open.size() < open_per_stream_ && next.file < stream.end; next = {next.file + 1}) {
      stream.open.push_back(
          {next.file, std::make_unique<CheckedReader>(selection_.files[next.file], reading_,
                                                      options_.check, next.number, next.offset)});
    }
  }

  // The file whose block the batcher waits for, if it does.
  const OpenFile* WantedFile() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return wanted_ ? &streams_[*wanted_].open.front() : nullptr;
  }

  // An open file that has room, from the stream that was wanted last on. If `is_urgent`, it is a
  // stream's current file, and is about to be needed.
  OpenFile* FileToRead(bool is_urgent) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const size_t count = batched_all_ ? 0 : streams_.size();
    // Records may be so long that only a few blocks can be held.
    const bool is_full = held_bytes_ >= ahead_bytes_ && held_blocks_ > options_.threads;
    for (size_t i = 0; i < count; ++i) {
      for (OpenFile& file : streams_[(last_wanted_ + i) % count].open) {
        const size_t room =
            (file.compressed && !is_urgent && open_per_stream_ > 1 ? kAheadBytesIfCompressed
                                                                   : kAheadBytes) /
            count;
        const bool is_awaited = &file == WantedFile() && file.blocks.empty();
        if (!file.busy && file.reader != nullptr && (is_awaited || (file.bytes < room && !is_full)))
          return &file;
        if (is_urgent) break;
      }
    }
    return nullptr;
  }

  bool CanBatch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool has_room =
        jobs_.size() <= options_.threads ||
        (jobs_.size() < kSpareBatchesPerThread * options_.threads && job_bytes_ < kSpareBatchBytes);
    const OpenFile* file = WantedFile();
    const bool has_input =
        file == nullptr || !file->blocks.empty() || (!file->busy && file->reader == nullptr);
    return !batching_ && !batched_all_ && has_room && has_input;
  }

  // What only one thread can do comes first, so that the others have work.
  bool Step(const Processor& processor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (OpenFile* current = FileToRead(/*is_urgent=*/true)) {
      Read(*current);
    } else if (CanBatch()) {
      Batch();
    } else if (jobs_started_ < jobs_.size()) {
      Process(jobs_[jobs_started_++], processor);
    } else if (OpenFile* later = FileToRead(/*is_urgent=*/false)) {
      Read(*later);
    } else {
      return false;
    }
    return true;
  }

  // Takes a step on the caller's thread, if it is to work. False if it took none.
  bool Help() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!options_.caller_works || std::exchange(is_helping_, true)) return false;
    bool stepped = true;
    try {
      if (!callers_processor_) callers_processor_ = make_processor_();
      stepped = Step(callers_processor_);
    } catch (const std::bad_alloc&) {
      Abort(std::exchange(out_of_memory_, absl::OkStatus()));
    }
    is_helping_ = false;
    return stepped;
  }

  // Call it on taking a step, before the mutex is released.
  void ShareWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (CanBatch() || jobs_started_ < jobs_.size() || FileToRead(/*is_urgent=*/false) != nullptr) {
      work_.NotifyOne();
    }
  }

  void Read(OpenFile& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    file.busy = true;
    ++held_blocks_;
    std::unique_ptr<CheckedReader> reader = std::move(file.reader);
    std::shared_ptr<const RecordBlock> block;
    std::optional<ReadError> error;
    ShareWork();
    {
      const Unlocked unlocked(mutex_);
      block = reader->Next();
      if (block == nullptr) error = std::exchange(reader, nullptr)->error();
    }
    file.busy = false;
    file.error = std::move(error);
    held_blocks_ -= block == nullptr ? 1 : 0;
    if (block == nullptr) return;
    held_bytes_ += block->MemoryBytes();
    file.compressed = reader->compressed();
    file.reader = std::move(reader);
    file.bytes += block->MemoryBytes();
    file.blocks.push_back(std::move(block));
  }

  void Feed(Stream& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    OpenFile& file = stream.open.front();
    if (!file.blocks.empty()) {
      file.bytes -= file.blocks.front()->MemoryBytes();
      held_bytes_ -= file.blocks.front()->MemoryBytes();
      --held_blocks_;
      batcher_.input().Add(std::move(file.blocks.front()));
      file.blocks.pop_front();
    } else if (file.error) {
      read_error_ = file.error;
      // What another try can read is left to it. Even shards must keep their number of batches.
      const bool is_final = file.error->cause != ReadError::Cause::kUnreadable ||
                            !selection_.files[file.index].can_reread;
      batcher_.FailInput(/*flush=*/is_final && !options_.epoch.even_shards);
    } else {
      batcher_.input().EndFile();
      stream.open.pop_front();
      OpenFiles(stream);
    }
  }

  void Batch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    batching_ = true;
    if (const std::optional<size_t> wanted = std::exchange(wanted_, std::nullopt))
      Feed(streams_[*wanted]);
    ShareWork();
    std::unique_ptr<FileBatch> batch;
    {
      const Unlocked unlocked(mutex_);
      batch = batcher_.Next();
    }
    batching_ = false;
    batched_all_ = batcher_.done();
    if (batch == nullptr && !batched_all_) wanted_ = last_wanted_ = batcher_.input().wanted();
    if (batcher_.mismatch() && !read_error_)
      status_ = absl::InvalidArgumentError("the files have changed since the position was saved");
    if (batch != nullptr) {
      const size_t bytes = batch->records.bytes();
      job_bytes_ += bytes;
      jobs_.push_back({std::move(batch), bytes});
    }
    if (HasAnswer()) ready_.NotifyAll();
  }

  void Process(Job& job, const Processor& processor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::unique_ptr<FileBatch> batch = std::move(job.batch);
    std::unique_ptr<Output> output;
    ShareWork();
    {
      const Unlocked unlocked(mutex_);
      const auto place_of = [&](size_t index) -> RecordPlace {
        const RecordPosition& at = batch->positions[index];
        return {selection_.files[at.file].name, at.number, at.offset};
      };
      output = processor({*batch, place_of, reading_.stop});
      batcher_.Recycle(std::move(batch));
    }
    // Defaults can make far more of a batch than it had.
    job_bytes_ += output->memory_bytes - std::exchange(job.bytes, output->memory_bytes);
    job.output = std::move(output);
    if (HasAnswer()) ready_.NotifyAll();
  }

  const std::function<Processor()> make_processor_;
  Selection selection_;  // It does not change once the threads have started.
  const Options options_;
  std::atomic<bool> stopping_ = false;
  const ReadOptions reading_;
  Batcher batcher_;              // For the thread that has set `batching_`.
  Processor callers_processor_;  // For the thread that has set `is_helping_`.
  const size_t open_per_stream_;
  const size_t ahead_bytes_;  // For all the open files.

  mutable Mutex mutex_;
  CondVar work_;
  CondVar ready_;
  size_t working_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Stream> streams_ ABSL_GUARDED_BY(mutex_);
  std::optional<size_t> wanted_ ABSL_GUARDED_BY(mutex_);  // The stream that the batcher waits for.
  size_t last_wanted_ ABSL_GUARDED_BY(mutex_) = 0;
  // The blocks that the open files hold or are reading.
  size_t held_blocks_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_helping_ ABSL_GUARDED_BY(mutex_) = false;
  bool batching_ ABSL_GUARDED_BY(mutex_) = false;
  bool batched_all_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Job> jobs_ ABSL_GUARDED_BY(mutex_);  // In order. The started ones are first.
  size_t jobs_started_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t job_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<ReadError> read_error_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  // Made beforehand, since there will be no memory to make it when it is needed.
  absl::Status out_of_memory_ ABSL_GUARDED_BY(mutex_) = OutOfMemory();
};

BatchPipeline::BatchPipeline(Selection selection, const Options& options,
                             std::function<Processor()> make_processor)
    : state_(std::make_shared<State>(std::move(selection), options, std::move(make_processor))),
      threads_(StartThreads(options.threads - (options.caller_works ? 1 : 0),
                            [state = state_] { state->Work(); })) {
  // Any other number of threads gives the same batches.
  if (threads_.empty() && !options.caller_works) state_->Fail(NoThreadError());
}

BatchPipeline::~BatchPipeline() {
  const bool stopped = state_->Stop(std::chrono::steady_clock::now() + std::chrono::seconds(1));
  for (std::thread& thread : threads_) stopped ? thread.join() : thread.detach();
}

bool BatchPipeline::Wait(std::chrono::milliseconds patience) { return state_->Wait(patience); }
std::unique_ptr<BatchPipeline::Output> BatchPipeline::Take() { return state_->Take(); }
std::optional<ReadError> BatchPipeline::read_error() const { return state_->read_error(); }
absl::Status BatchPipeline::status() const { return state_->status(); }

absl::Status BatchPipeline::outcome() const {
  const std::optional<ReadError> error = read_error();
  return error ? error->ToStatus() : status();
}

}  // namespace exparse

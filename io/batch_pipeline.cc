#include "io/batch_pipeline.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <new>
#include <utility>

#include "core/base/allowance.h"
#include "core/base/mutex.h"
#include "core/base/threads.h"

namespace exparse {
namespace {

// How far a file is read ahead. A compressed one gets more, since the only way to inflate on
// several threads is to start on the next files.
constexpr size_t kAheadBytes = size_t{1} << 20;
constexpr size_t kAheadBytesIfCompressed = size_t{8} << 20;
// Every thread may have a batch. These bound the further ones that wait for the caller.
constexpr size_t kSpareBatchesPerThread = 8;
constexpr size_t kSpareBatchBytes = size_t{4} << 20;

// Releases a held mutex for its lifetime.
class Unlocked {
 public:
  explicit Unlocked(Mutex& mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS : mutex_(mutex) { mutex.unlock(); }
  ~Unlocked() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex_.lock(); }

 private:
  Mutex& mutex_;
};

}  // namespace

class BatchPipeline::State {
 public:
  State(std::vector<Source> sources, Selection selection, const Options& options,
        std::function<Processor()> make_processor)
      : make_processor_(std::move(make_processor)),
        sources_(std::move(sources)),
        selection_(std::move(selection)),
        options_(options),
        // A file that has grown would shift the records that a position or the counts describe.
        reading_{options.max_record_bytes, [this] { return stopping_.load(); },
                 /*exact_sizes=*/options.start.delivered > 0},
        batcher_(selection_, options.epoch, options.start),
        next_file_(options.start.resume_at.file) {
    const MutexLock lock(mutex_);
    OpenFiles();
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

  void OpenFiles() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (; open_files_.size() <= options_.threads && next_file_ < selection_.files.size();
         ++next_file_) {
      const RecordPosition start =
          next_file_ == options_.start.resume_at.file ? options_.start.resume_at : RecordPosition();
      open_files_.push_back({next_file_, std::make_unique<CheckedReader>(
                                             sources_[selection_.files[next_file_]], reading_,
                                             options_.check, start.number, start.offset)});
    }
  }

  // The first of the first `count` open files that has room, given what a compressed one may hold.
  OpenFile* FileToRead(size_t count, size_t if_compressed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (size_t i = 0; i < std::min(count, open_files_.size()) && !batched_all_; ++i) {
      OpenFile& file = open_files_[i];
      if (!file.busy && file.reader != nullptr &&
          file.bytes < (file.compressed ? if_compressed : kAheadBytes)) {
        return &file;
      }
    }
    return nullptr;
  }

  bool CanBatch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool has_room =
        jobs_.size() <= options_.threads ||
        (jobs_.size() < kSpareBatchesPerThread * options_.threads && job_bytes_ < kSpareBatchBytes);
    const bool has_input = !batcher_hungry_ || open_files_.empty() ||
                           !open_files_.front().blocks.empty() ||
                           (!open_files_.front().busy && open_files_.front().reader == nullptr);
    return !batching_ && !batched_all_ && has_room && has_input;
  }

  // What only one thread can do comes first, so that the others have work.
  bool Step(const Processor& processor) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (OpenFile* current = FileToRead(1, kAheadBytes)) {
      Read(*current);
    } else if (CanBatch()) {
      Batch();
    } else if (jobs_started_ < jobs_.size()) {
      Process(jobs_[jobs_started_++], processor);
    } else if (OpenFile* later = FileToRead(open_files_.size(), kAheadBytesIfCompressed)) {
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
    if (CanBatch() || jobs_started_ < jobs_.size() ||
        FileToRead(open_files_.size(), kAheadBytesIfCompressed) != nullptr) {
      work_.NotifyOne();
    }
  }

  void Read(OpenFile& file) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    file.busy = true;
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
    if (block == nullptr) return;
    file.compressed = reader->compressed();
    file.reader = std::move(reader);
    file.bytes += block->MemoryBytes();
    file.blocks.push_back(std::move(block));
  }

  void Feed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (open_files_.empty()) return batcher_.EndInput();
    OpenFile& file = open_files_.front();
    if (!file.blocks.empty()) {
      file.bytes -= file.blocks.front()->MemoryBytes();
      batcher_.Add(std::move(file.blocks.front()), file.index);
      file.blocks.pop_front();
    } else if (file.error) {
      read_error_ = file.error;
      // What another try can read is left to it. Even shards must keep their number of batches.
      const bool is_final = file.error->cause != ReadError::Cause::kUnreadable ||
                            !sources_[selection_.files[file.index]].can_reread;
      batcher_.FailInput(/*flush=*/is_final && selection_.counts.empty());
    } else {
      batcher_.EndFile(file.index);
      open_files_.pop_front();
      OpenFiles();
    }
  }

  void Batch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    batching_ = true;
    if (batcher_hungry_) Feed();
    ShareWork();
    std::unique_ptr<FileBatch> batch;
    {
      const Unlocked unlocked(mutex_);
      batch = batcher_.Next();
    }
    batching_ = false;
    batcher_hungry_ = batch == nullptr;
    batched_all_ = batcher_.done();
    if (batcher_.mismatch() && !read_error_)
      status_ = absl::InvalidArgumentError(
          "the files have changed since the position was saved or their records were counted");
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
        return {sources_[selection_.files[at.file]].name, at.number, at.offset};
      };
      output = processor({*batch, place_of, reading_.stop});
      batch.reset();
    }
    // Defaults can make far more of a batch than it had.
    job_bytes_ += output->memory_bytes - std::exchange(job.bytes, output->memory_bytes);
    job.output = std::move(output);
    if (HasAnswer()) ready_.NotifyAll();
  }

  const std::function<Processor()> make_processor_;
  const std::vector<Source> sources_;
  const Selection selection_;
  const Options options_;
  std::atomic<bool> stopping_ = false;
  const ReadOptions reading_;
  Batcher batcher_;              // For the thread that has set `batching_`.
  Processor callers_processor_;  // For the thread that has set `is_helping_`.

  mutable Mutex mutex_;
  CondVar work_;
  CondVar ready_;
  size_t working_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t next_file_ ABSL_GUARDED_BY(mutex_);
  std::deque<OpenFile> open_files_ ABSL_GUARDED_BY(mutex_);
  bool is_helping_ ABSL_GUARDED_BY(mutex_) = false;
  bool batching_ ABSL_GUARDED_BY(mutex_) = false;
  bool batcher_hungry_ ABSL_GUARDED_BY(mutex_) = false;
  bool batched_all_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Job> jobs_ ABSL_GUARDED_BY(mutex_);  // In order. The started ones are first.
  size_t jobs_started_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t job_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<ReadError> read_error_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  // Made beforehand, since there will be no memory to make it when it is needed.
  absl::Status out_of_memory_ ABSL_GUARDED_BY(mutex_) = OutOfMemory();
};

BatchPipeline::BatchPipeline(std::vector<Source> sources, Selection selection,
                             const Options& options, std::function<Processor()> make_processor)
    : state_(std::make_shared<State>(std::move(sources), std::move(selection), options,
                                     std::move(make_processor))),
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

#include "io/prefetcher.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/base/mutex.h"
#include "core/base/threads.h"

namespace exparse {
namespace {

// A request costs its server and its client about as much as a few megabytes do.
constexpr uint64_t kLeastRangeBytes = uint64_t{256} << 10;
constexpr uint64_t kMostRangeBytes = uint64_t{8} << 20;
constexpr size_t kFilesAhead = 64;

bool IsRemote(const Source& source) { return source.read_range && source.size > 0; }

class Prefetcher {
 public:
  Prefetcher(const Selection& selection, absl::Span<const Cursor> cursors)
      : stream_bytes_(kFetchAheadBytes / selection.streams.size()),
        range_bytes_(std::clamp<uint64_t>(stream_bytes_ / 2, kLeastRangeBytes, kMostRangeBytes)) {
    const MutexLock lock(mutex_);
    for (size_t i = 0; i < selection.streams.size(); ++i) {
      const RecordPosition start =
          cursors.empty() ? RecordPosition{selection.FirstFileOf(i)} : cursors[i].at;
      streams_.push_back({start.file, selection.streams[i].end});
      while (files_.size() < streams_[i].end) {
        const Source& source = selection.files[files_.size()];
        const bool is_partial =
            source.head.records != UINT64_MAX || (files_.size() == start.file && start.offset > 0);
        files_.push_back(
            {source.read_range, source.size.value_or(0), i, is_partial, !IsRemote(source)});
      }
      PassClosedFiles(streams_[i]);
    }
  }

  void Work() {
    pthread_setname_np(pthread_self(), "exparse-fetch");
    const MutexLock lock(mutex_);
    try {
      while (!stopping_) {
        File* const file = NextToFetch();
        if (file == nullptr) work_.Wait(mutex_);
        if (file != nullptr) Fetch(*file, file->requested);
      }
    } catch (
        const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): readers fetch what they lack.
    }
  }

  void Stop() {
    const MutexLock lock(mutex_);
    stopping_ = true;
    work_.NotifyAll();
  }

  absl::StatusOr<size_t> Read(size_t index, uint64_t position, char* out, size_t size,
                              const ShouldStop& stop) {
    const absl::StatusOr<std::shared_ptr<const Range>> found = Await(index, position, stop);
    if (!found.ok()) return found.status();
    if (*found == nullptr) return 0;
    const Range& range = **found;
    if (!range.fetched.ok()) return range.fetched.status();
    const std::string_view bytes = range.fetched->bytes.substr(0, range.end - range.start);
    return bytes.substr(std::min<uint64_t>(position - range.start, bytes.size())).copy(out, size);
  }

  void Close(size_t index) {
    std::vector<std::shared_ptr<const Range>> dropped;
    const MutexLock lock(mutex_);
    File& file = files_[index];
    file.is_closed = true;
    DropBefore(UINT64_MAX, file, dropped);
    PassClosedFiles(streams_[file.stream]);
    work_.NotifyAll();
  }

 private:
  // Freeing one may need Python's lock, so the mutex must not be held then.
  struct Range {
    uint64_t start;
    uint64_t end;
    bool is_done = false;
    absl::StatusOr<HeldBytes> fetched = absl::ResourceExhaustedError("memory has run out");
  };
  struct File {
    decltype(Source::read_range) read_range;
    uint64_t size;  // It grows if the file proves to have grown.
    size_t stream;
    bool is_partial;  // Its reader may stop early or jump, so it is fetched only a little ahead.
    bool is_closed;
    uint64_t read = 0;                                             // Where its reader is.
    uint64_t requested = 0;                                        // Where the last range ends.
    std::map<uint64_t, std::shared_ptr<const Range>> ranges = {};  // By their ends.
  };
  struct Stream {
    size_t first_open;
    size_t end;
    uint64_t held_bytes = 0;
  };

  void PassClosedFiles(Stream& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (stream.first_open < stream.end && files_[stream.first_open].is_closed)
      ++stream.first_open;
  }

  void DropBefore(uint64_t position, File& file, std::vector<std::shared_ptr<const Range>>& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (!file.ranges.empty() && file.ranges.begin()->first <= position) {
      const Range& range = *dropped.emplace_back(file.ranges.begin()->second);
      streams_[file.stream].held_bytes -= range.end - range.start;
      file.ranges.erase(file.ranges.begin());
      work_.NotifyOne();
    }
  }

  // The first file with more to fetch, of the stream that holds least.
  File* NextToFetch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    File* best = nullptr;
    for (const Stream& stream : streams_) {
      if (stream.held_bytes >=
          (best == nullptr ? stream_bytes_ : streams_[best->stream].held_bytes))
        continue;
      const size_t end =
          std::min(stream.end, stream.first_open + 2 + kFilesAhead / streams_.size());
      for (size_t i = stream.first_open; i < end; ++i) {
        File& file = files_[i];
        if (file.is_closed || file.requested >= file.size ||
            (file.is_partial && file.requested > 2 * file.read))
          continue;
        best = &file;
        break;
      }
    }
    return best;
  }

  void Fetch(File& file, uint64_t start) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const uint64_t usual =
        file.is_partial ? std::clamp(start, kLeastRangeBytes, range_bytes_) : range_bytes_;
    // A short rest is not worth a request of its own.
    const bool is_last = file.size - start <= usual + usual / 2;
    auto range = std::make_shared<Range>(Range{start, is_last ? file.size : start + usual});
    const uint64_t size = range->end - start;
    file.ranges[range->end] = range;
    file.requested = range->end;
    streams_[file.stream].held_bytes += size;
    work_.NotifyOne();
    bool has_grown = false;
    {
      const Unlocked unlocked(mutex_);
      const absl::Cleanup publish = [&] {
        {
          const MutexLock lock(mutex_);
          if (has_grown) file.size = range->end + range_bytes_;
          range->is_done = true;
          fetched_.NotifyAll();
        }
        range.reset();
      };
      // One byte more tells whether the file has grown, which would otherwise take a request.
      range->fetched = file.read_range(start, size + (is_last ? 1 : 0));
      has_grown = range->fetched.ok() && range->fetched->bytes.size() > size;
    }
  }

  // The range that holds `position`, once it is done. Null at the end of the file.
  absl::StatusOr<std::shared_ptr<const Range>> Await(size_t index, uint64_t position,
                                                     const ShouldStop& stop) {
    constexpr std::chrono::milliseconds kAskEvery(50);
    std::vector<std::shared_ptr<const Range>> dropped;
    const MutexLock lock(mutex_);
    File& file = files_[index];
    file.read = position;
    file.requested = std::max(file.requested, position);
    DropBefore(position, file, dropped);
    if (file.is_partial) work_.NotifyOne();
    if (position >= file.size) return nullptr;
    // The budget does not hold back what a reader needs.
    if (file.ranges.empty()) Fetch(file, position);
    std::shared_ptr<const Range> range = file.ranges.begin()->second;
    while (!range->is_done) {
      if (stop()) return absl::CancelledError("reading was stopped");
      fetched_.WaitUntil(mutex_, std::chrono::steady_clock::now() + kAskEvery);
    }
    return range;
  }

  const uint64_t stream_bytes_;
  const uint64_t range_bytes_;
  Mutex mutex_;
  CondVar work_;
  CondVar fetched_;
  std::vector<File> files_ ABSL_GUARDED_BY(mutex_);
  std::vector<Stream> streams_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

// It only moves forward, or back within the range that it last read.
class PrefetchedReader : public ByteReader {
 public:
  PrefetchedReader(std::shared_ptr<Prefetcher> prefetcher, size_t index, const ShouldStop& stop)
      : prefetcher_(std::move(prefetcher)), index_(index), stop_(stop) {}
  ~PrefetchedReader() override { prefetcher_->Close(index_); }

  absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) override {
    return prefetcher_->Read(index_, position, out, size, stop_);
  }

 private:
  const std::shared_ptr<Prefetcher> prefetcher_;
  const size_t index_;
  const ShouldStop& stop_;
};

}  // namespace

void FetchAhead(Selection& selection, absl::Span<const Cursor> cursors) {
  size_t threads = SIZE_MAX;
  uint64_t ranges = 0;
  for (const Source& source : selection.files) {
    if (!IsRemote(source)) continue;
    threads = std::min(threads, source.requests_at_once);
    ranges += source.size.value_or(0) / kMostRangeBytes * 2 + 1;
  }
  if (ranges == 0) return;
  const auto shared = std::make_shared<Prefetcher>(selection, cursors);
  // The threads hold `shared`, and are not waited for, since a request cannot be interrupted.
  const std::shared_ptr<Prefetcher> used(shared.get(), [shared](Prefetcher* own) { own->Stop(); });
  for (std::thread& thread :
       StartThreads(std::min<uint64_t>(threads, ranges), [shared] { shared->Work(); }))
    thread.detach();
  for (size_t i = 0; i < selection.files.size(); ++i) {
    if (!IsRemote(selection.files[i])) continue;
    selection.files[i].open = [used, i](const ShouldStop& stop) {
      return std::make_unique<PrefetchedReader>(used, i, stop);
    };
  }
}

}  // namespace exparse

// Turns the blocks of a shard's files into shuffled batches, and says how to resume after each.

#ifndef EXPARSE_IO_BATCHER_H_
#define EXPARSE_IO_BATCHER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <optional>
#include "core/record_batch.h"
#include "io/interleaver.h"
#include "io/position.h"
#include "io/random.h"
#include "io/record_copies.h"
#include "io/record_reader.h"
#include "io/selection.h"

namespace exparse {

struct FileBatch {
  RecordBatch records;
  std::vector<RecordPosition> positions;  // Parallel to `records`.
  Position after;
  // What the records view.
  std::vector<std::shared_ptr<const RecordBlock>> blocks;
  std::vector<RecordCopy> copies;
};

// Each record that comes in takes a random place in the shuffle buffer, and the record that was
// there goes out. The place depends only on the record's number. So a batcher can start at the
// oldest record that is still in the buffer, and pass over what went out before its position. For
// one thread at a time.
class Batcher {
 public:
  Batcher(const Selection& selection, const EpochOptions& options, const Position& start);

  // Whenever Next has given null and it is not done, the interleaver's wanted stream needs its next
  // block or the end of its file, or else the input has failed.
  Interleaver& input() { return input_; }
  // With `flush`, the records that were read are still delivered, the last in a short batch.
  // Without it they are left for a resumed epoch, which then has the batches of an unbroken one.
  void FailInput(bool flush);

  std::unique_ptr<FileBatch> Next();
  // Any thread may call this, with a batch that is no longer needed, so that its memory is reused.
  void Recycle(std::unique_ptr<FileBatch> batch) { copier_.GiveBack(std::move(batch->copies)); }
  bool done() const { return done_; }
  // True if the start or the selection does not fit these files. The batcher is then done.
  bool mismatch() const { return mismatch_; }

 private:
  // Records are counted off in groups, and reading resumes at the start of one.
  static constexpr uint64_t kGroupSize = 256;

  struct Group {
    std::vector<Cursor> cursors;
    uint64_t preceding;
    uint32_t checksum;
    uint64_t in_buffer = 0;
  };
  // One with no `bytes` stands for a record before the start.
  struct Entry {
    std::string_view bytes = {};
    RecordCopy copy = {};
    RecordPosition position = {};
    uint64_t group = 0;
  };

  bool IsFull() const;
  void Mismatch() { done_ = mismatch_ = true; }
  void TakeRecord();
  void Refill();
  void Drain();
  // `block` holds the entry's bytes, unless the entry has a copy.
  void Emit(Entry entry, const std::shared_ptr<const RecordBlock>& block = nullptr);
  std::unique_ptr<FileBatch> Seal();

  const uint64_t first_;
  const uint64_t stride_;
  const uint64_t end_;
  const size_t batch_size_;
  const size_t batch_bytes_;
  const bool drop_remainder_;
  const size_t capacity_;
  const RandomSequence random_;
  const uint64_t already_delivered_;

  Interleaver input_;
  RecordCopier copier_;
  std::optional<uint32_t> checksum_;  // What the next record that is taken must have.
  uint64_t refilled_at_;
  uint64_t emptied_at_;
  uint64_t seen_;     // Records of the files.
  uint64_t taken_;    // Those of them that are selected.
  uint64_t emitted_;  // Those of them that have left the buffer.
  std::vector<Entry> buffer_;
  size_t drained_ = 0;
  std::deque<Group> groups_;
  uint64_t first_group_;
  std::unique_ptr<FileBatch> batch_ = std::make_unique<FileBatch>();
  bool input_ended_ = false;
  bool abandoned_ = false;
  bool done_ = false;
  bool mismatch_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_IO_BATCHER_H_

// Merges the streams of a selection into one sequence of records.

#ifndef EXPARSE_IO_INTERLEAVER_H_
#define EXPARSE_IO_INTERLEAVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "io/position.h"
#include "io/record_reader.h"
#include "io/selection.h"

namespace exparse {

// The cursors of `start`, or those of the epoch's start. There are none if `start` does not fit.
std::vector<Cursor> CursorsOf(const Selection& selection, const Position& start);

// The streams take turns by a schedule that repeats, in which each has turns in proportion to its
// weight. Whose turn it is depends only on the record's number and on which streams have ended, so
// the cursors are all that it takes to resume. Users store those, so the schedule is fixed. For one
// thread at a time.
class Interleaver {
 public:
  // A record of a block, which lasts until the next call.
  struct Record {
    const std::shared_ptr<const RecordBlock>& block;
    size_t index;
    RecordPosition position;
  };

  // `cursors` are from CursorsOf, and `taken` records come before them.
  Interleaver(const Selection& selection, const std::vector<Cursor>& cursors, uint64_t taken);

  bool ended() const { return schedule_.empty(); }
  // Unless it has ended: the stream whose turn it is, and whether that has a record.
  size_t wanted() const { return schedule_[turn_]; }
  bool HasRecord() const {
    const Stream& stream = streams_[wanted()];
    return stream.block != nullptr && stream.next < stream.block->records.size();
  }

  // When the wanted stream has no record, it needs one of these.
  void Add(std::shared_ptr<const RecordBlock> block);
  void EndFile();

  Record Take();
  // Where to resume so that the record which was taken last comes first.
  std::vector<Cursor> CursorsBeforeLast() const;

 private:
  struct Stream {
    Selection::Stream files;
    Cursor cursor;
    std::shared_ptr<const RecordBlock> block = nullptr;
    size_t next = 0;  // In the block.
  };

  void Schedule();

  std::vector<Stream> streams_;
  std::vector<uint32_t> schedule_;
  uint64_t taken_;
  size_t turn_ = 0;  // `taken_` modulo the schedule's length.
  size_t last_ = 0;  // The stream of the record that was taken last.
};

inline Interleaver::Record Interleaver::Take() {
  // A block of one long record must not wait for its stream's next turn to be freed.
  if (Stream& last = streams_[last_];
      last.block != nullptr && last.next == last.block->records.size())
    last.block.reset();
  Stream& stream = streams_[last_ = wanted()];
  ++taken_;
  if (++turn_ == schedule_.size()) turn_ = 0;
  const size_t index = stream.next++;
  stream.cursor = {
      {stream.cursor.at.file, stream.block->first_number + index, stream.block->OffsetOf(index)},
      true};
  return {stream.block, index, stream.cursor.at};
}

}  // namespace exparse

#endif  // EXPARSE_IO_INTERLEAVER_H_

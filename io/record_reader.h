// Reads a TFRecord file in blocks, which the parser can view in place.

#ifndef EXPARSE_IO_RECORD_READER_H_
#define EXPARSE_IO_RECORD_READER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "io/record_place.h"
#include "io/source.h"

namespace exparse {

// Consecutive records of a file, with their checksums verified.
struct RecordBlock {
  Buffer bytes;  // Every record has kSlack of them after it.
  std::vector<std::string_view> records;
  uint64_t first_number = 0;
  uint64_t first_offset = 0;

  uint64_t OffsetOf(size_t index) const {
    return first_offset + static_cast<uint64_t>(records[index].data() - records[0].data());
  }
  // The checksum that the file has for this record.
  uint32_t ChecksumOf(size_t index) const;
  size_t MemoryBytes() const { return bytes.capacity() + records.capacity() * sizeof(records[0]); }
};

struct ReadOptions {
  static constexpr size_t kLargestRecord = (size_t{2} << 30) - 1;  // Protobuf's own limit.

  // A longer record is refused by its length alone. At most kLargestRecord.
  size_t max_record_bytes = size_t{1} << 30;
  ShouldStop stop = [] { return false; };
  // Refuses a file that has grown since it was found, as well as one that has shrunk.
  bool exact_sizes = false;
  // Large enough to hide the cost of a read, and small enough to stay in cache until it is parsed.
  size_t block_bytes = size_t{256} << 10;
};

// The content, not the name, tells whether the file is plain, gzip or zlib. Memory is taken as
// bytes arrive, whatever length the file claims. For one thread at a time.
class RecordReader {
 public:
  // Starts at the record with this number and offset. `options` must outlive the reader.
  RecordReader(const Source& source, const ReadOptions& options, uint64_t number = 0,
               uint64_t offset = 0);

  // At least one record, or null at the end and after an error. The records before any damage
  // come first.
  std::unique_ptr<RecordBlock> Next();

  const std::optional<ReadError>& error() const { return error_; }
  bool compressed() const { return compressed_; }

 private:
  bool Open();
  std::unique_ptr<RecordBlock> NextBlock();
  bool FailForCount(const char* than);
  bool IsPastHead() const { return next_.number >= head_.records || next_.offset >= head_.bytes; }
  // Adds to `pending_`, which is to reach `wanted` bytes. False at the end and on an error.
  bool ReadMore(size_t wanted);
  // Moves whole records to `block`, and returns how many bytes the next one needs in all.
  size_t TakeRecords(RecordBlock& block, size_t& taken);
  // Gives `block` the first `taken` bytes of `pending_`. False if memory is refused.
  bool HandOver(size_t taken, RecordBlock& block);
  bool Fail(std::string_view words, ReadError::Cause cause = ReadError::Cause::kDamaged);
  bool FailForMemory();

  const ReadOptions& options_;
  const size_t read_bytes_;
  Head head_;
  const std::optional<uint64_t> counted_;
  const uint64_t skip_;
  std::unique_ptr<ByteReader> bytes_;
  RecordPlace next_;
  Buffer pending_;  // The bytes from `next_` on that have been read.
  bool opened_ = false;
  bool compressed_ = false;
  bool ended_ = false;
  std::optional<ReadError> error_;
};

}  // namespace exparse

#endif  // EXPARSE_IO_RECORD_READER_H_

#include "io/record_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/base/tfrecord_frame.h"
#include "core/record_batch.h"
#include "io/compression.h"

namespace exparse {
namespace {

using tfrecord::ChecksumFollows;
using tfrecord::kChecksumBytes;
using tfrecord::kHeaderBytes;
using tfrecord::kLengthBytes;

}  // namespace

uint32_t RecordBlock::ChecksumOf(size_t index) const {
  uint32_t checksum = 0;
  std::memcpy(&checksum, records[index].data() + records[index].size(), sizeof(checksum));
  return checksum;
}

RecordReader::RecordReader(const Source& source, const ReadOptions& options, uint64_t number,
                           uint64_t offset)
    : options_(options),
      read_bytes_(options.block_bytes - kSlack - 1),
      head_(source.head),
      counted_(source.records),
      skip_(source.skip),
      bytes_(OpenChecked(source, options.exact_sizes, options.stop)),
      next_{source.name, number, offset} {}

bool RecordReader::Fail(std::string_view words, ReadError::Cause cause) {
  error_ = {next_,
            absl::StrCat(next_.ToString(), " at offset ", next_.offset,
                         compressed_ ? " of the decompressed data: " : ": ", std::string(words)),
            cause};
  return false;
}

bool RecordReader::FailForMemory() {
  return Fail("there is not enough memory for the record", ReadError::Cause::kUnreadable);
}

bool RecordReader::FailForCount(const char* than) {
  return Fail(absl::StrCat("the file has ", than, " records than the ", counted_.value_or(0),
                           " that were counted; count them again"));
}

bool RecordReader::Open() {
  const uint64_t start = std::exchange(next_.offset, 0);
  // A pipe may give its first bytes in pieces.
  while (pending_.size() < kBytesToTellCompression && ReadMore(0)) {
  }
  next_.offset = start;
  if (error_) return false;
  const absl::StatusOr<Compression> compression = CompressionOf(pending_.view());
  if (!compression.ok())
    return Fail(std::string(compression.status().message()), ReadError::Cause::kOtherFormat);
  compressed_ = *compression != Compression::kNone;
  if (compressed_)
    bytes_ = Inflate(std::move(bytes_), pending_.view(), *compression, options_.stop);
  if (compressed_ || start > 0) {
    pending_.Resize(0);
    ended_ = false;
    if (!ReadMore(0) && !error_ && start > 0) return Fail("the file ends before this record");
  }
  return !error_;
}

bool RecordReader::ReadMore(size_t wanted) {
  if (ended_) return false;
  // Room for a long record at most doubles, so a false length costs no more than the bytes do.
  const size_t size =
      std::max(read_bytes_, std::min(wanted, 2 * pending_.size())) - pending_.size();
  if (pending_.capacity() - pending_.size() <= kSlack + std::min(size, read_bytes_)) {
    Allowance unlimited;
    Buffer larger;
    char* copy = larger.Extend<char>(pending_.size() + size + kSlack, unlimited);
    if (copy == nullptr) return FailForMemory();
    std::ranges::copy(pending_.view(), copy);
    larger.Resize(pending_.size());
    pending_ = std::move(larger);
  }
  const absl::StatusOr<size_t> count =
      bytes_->Read(next_.offset + pending_.size(), pending_.end(), std::min(size, read_bytes_));
  if (!count.ok()) {
    return Fail(std::string(count.status().message()), absl::IsDataLoss(count.status())
                                                           ? ReadError::Cause::kDamaged
                                                           : ReadError::Cause::kUnreadable);
  }
  pending_.Resize(pending_.size() + *count);
  ended_ = *count == 0;
  return !ended_;
}

size_t RecordReader::TakeRecords(RecordBlock& block, size_t& taken) {
  while (pending_.size() - taken >= kHeaderBytes && !IsPastHead()) {
    const char* frame = pending_.data() + taken;
    uint64_t length = 0;
    std::memcpy(&length, frame, kLengthBytes);
    if (!ChecksumFollows(frame, kLengthBytes)) {
      Fail(next_.number == 0 ? "this is not a TFRecord file, or its first length is damaged"
                             : "the length does not match its checksum");
      break;
    }
    if (next_.number == counted_) {
      FailForCount("more");
      break;
    }
    if (const size_t limit = std::min(options_.max_record_bytes, ReadOptions::kLargestRecord);
        length > limit) {
      Fail(absl::StrCat("the record has ", length, " bytes, which is over the limit of ", limit,
                        " (max_record_bytes)"));
      break;
    }
    const size_t frame_bytes = kHeaderBytes + length + kChecksumBytes;
    if (pending_.size() - taken < frame_bytes) return frame_bytes;
    if (!ChecksumFollows(frame + kHeaderBytes, length)) {
      Fail("the record does not match its checksum");
      break;
    }
    block.records.emplace_back(frame + kHeaderBytes, length);
    taken += frame_bytes;
    ++next_.number;
    next_.offset += frame_bytes;
  }
  return kHeaderBytes;
}

std::unique_ptr<RecordBlock> RecordReader::Next() {
  std::unique_ptr<RecordBlock> block = NextBlock();
  while (block != nullptr && block->first_number + block->records.size() <= skip_)
    block = NextBlock();
  if (block == nullptr && head_.checks_rest) {
    head_ = {};
    while (NextBlock() != nullptr) continue;
  }
  if (block == nullptr || block->first_number >= skip_) return block;
  const size_t skipped = skip_ - block->first_number;
  block->first_offset = block->OffsetOf(skipped);
  block->first_number = skip_;
  block->records.erase(block->records.begin(),
                       block->records.begin() + static_cast<ptrdiff_t>(skipped));
  return block;
}

std::unique_ptr<RecordBlock> RecordReader::NextBlock() {
  if (error_ || IsPastHead() || (!std::exchange(opened_, true) && !Open())) return nullptr;
  auto block = std::make_unique<RecordBlock>();
  block->first_number = next_.number;
  block->first_offset = next_.offset;
  size_t taken = 0;
  size_t wanted = TakeRecords(*block, taken);
  for (; taken == 0; wanted = TakeRecords(*block, taken)) {
    if (error_) return nullptr;
    if (ReadMore(wanted)) continue;
    if (!error_ && pending_.size() > 0) Fail("the file is cut short");
    if (!error_ && next_.number < counted_) FailForCount("fewer");
    return nullptr;
  }

  if (!HandOver(taken, *block)) {
    next_ = {next_.file, block->first_number, block->first_offset};
    FailForMemory();
    return nullptr;
  }
  return block;
}

bool RecordReader::HandOver(size_t taken, RecordBlock& block) {
  // A batch keeps its blocks, so the records of a small file must not keep a whole read's room.
  const bool copy_records = 4 * taken < pending_.capacity();
  const std::string_view rest = pending_.view().substr(taken);
  Allowance unlimited;
  Buffer other;
  if (!other.Reserve((copy_records ? taken : read_bytes_) + kSlack, unlimited)) return false;
  if (copy_records) {
    std::memcpy(other.data(), pending_.data(), taken);
    for (std::string_view& record : block.records)
      record = {other.data() + (record.data() - pending_.data()), record.size()};
  } else {
    std::swap(other, pending_);
  }
  std::memmove(pending_.data(), rest.data(), rest.size());
  pending_.Resize(rest.size());
  block.bytes = std::move(other);
  block.bytes.Resize(taken + kSlack);
  return true;
}

}  // namespace exparse

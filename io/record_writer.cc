#include "io/record_writer.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <memory>
#include <new>
#include <string>

#include "core/base/allowance.h"
#include "core/base/tfrecord_frame.h"
#include "core/error.h"
#include "core/parse_options.h"

namespace exparse {
namespace {

// How much is gathered before any is written. It has work for 64 threads.
constexpr size_t kFlushBytes = size_t{8} << 20;
// Blocks are compressed by themselves. Deflate looks back only 32 KiB, so little is lost by that.
constexpr size_t kDeflateBlockBytes = size_t{128} << 10;

// With no name and no time, so that equal records give equal files.
constexpr std::string_view kGzipHeader("\x1f\x8b\x08\0\0\0\0\0\0\xff", 10);
constexpr std::string_view kLastDeflateBlock("\x03\0", 2);

template <typename T>
std::string_view RawBytes(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

char* WithChecksum(std::string_view bytes, char* out) {
  const uint32_t checksum = tfrecord::Checksum(bytes);
  return std::ranges::copy(RawBytes(checksum), std::ranges::copy(bytes, out).out).out;
}

// The output ends on a whole byte and is no last block, so any other may follow it.
void Deflate(std::string_view bytes, Buffer& out) {
  // Bytes that do not compress are stored, with a few more for each 64 KiB.
  constexpr size_t kMostGrowth = 256;
  Allowance unlimited;
  Buffer tables;
  if (!tables.Reserve(ISAL_DEF_LVL2_DEFAULT, unlimited) ||
      !out.Reserve(bytes.size() + kMostGrowth, unlimited))
    throw std::bad_alloc();
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->level = 2;
  stream->level_buf = reinterpret_cast<uint8_t*>(tables.data());
  stream->level_buf_size = ISAL_DEF_LVL2_DEFAULT;
  stream->flush = FULL_FLUSH;
  stream->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data()));
  stream->avail_in = static_cast<uint32_t>(bytes.size());
  stream->next_out = reinterpret_cast<uint8_t*>(out.data());
  stream->avail_out = static_cast<uint32_t>(bytes.size() + kMostGrowth);
  if (isal_deflate_stateless(stream.get()) == COMP_OK) out.Resize(stream->total_out);
}

}  // namespace

RecordWriter::RecordWriter(absl::Span<ByteWriter* const> shards, bool gzip, ThreadPool* pool)
    : gzip_(gzip), pool_(pool) {
  shards_.reserve(shards.size());
  for (ByteWriter* file : shards) shards_.push_back({file});
}

absl::Status RecordWriter::Write(const RecordBatch& records) {
  Allowance unlimited;
  for (size_t i = 0; i < records.size(); ++i) {
    const std::string_view record = records[i].bytes;
    if (record.size() > kMaxOutputBytes) return LimitError("", "a record's size", kMaxOutputBytes);
    const size_t framed = tfrecord::kHeaderBytes + record.size() + tfrecord::kChecksumBytes;
    char* const out = shards_[next_shard_].pending.Extend<char>(framed, unlimited);
    if (out == nullptr) return OutOfMemory();
    WithChecksum(record, WithChecksum(RawBytes(uint64_t{record.size()}), out));
    if (++next_shard_ == shards_.size()) next_shard_ = 0;
    if ((pending_bytes_ += framed) >= kFlushBytes) EXPARSE_RETURN_IF_ERROR(Flush());
  }
  return absl::OkStatus();
}

absl::Status RecordWriter::Flush() {
  if (gzip_) EXPARSE_RETURN_IF_ERROR(WriteCompressed());
  for (Shard& shard : shards_) {
    if (!gzip_ && shard.pending.size() > 0)
      EXPARSE_RETURN_IF_ERROR(shard.file->Write(shard.pending.view()));
    // Otherwise each shard would keep the room of the largest record that it ever had.
    if (shard.pending.capacity() > 4 * kFlushBytes / shards_.size()) shard.pending = Buffer();
    shard.pending.Resize(0);
  }
  pending_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status RecordWriter::WriteCompressed() try {
  std::vector<Block> blocks;
  for (Shard& shard : shards_) {
    for (size_t at = 0; at < shard.pending.size(); at += kDeflateBlockBytes)
      blocks.push_back({&shard, shard.pending.view().substr(at, kDeflateBlockBytes)});
  }
  ThreadPool alone(1);
  (pool_ != nullptr ? *pool_ : alone).Run(blocks.size(), blocks.size(), [&](size_t i) {
    Deflate(blocks[i].bytes, blocks[i].compressed);
  });
  for (const Block& block : blocks) {
    Shard& shard = *block.shard;
    if (block.compressed.size() == 0)
      return absl::InternalError("the records could not be compressed");
    if (shard.size == 0) EXPARSE_RETURN_IF_ERROR(shard.file->Write(kGzipHeader));
    shard.size += block.bytes.size();
    shard.checksum = crc32_gzip_refl(
        shard.checksum, reinterpret_cast<const uint8_t*>(block.bytes.data()), block.bytes.size());
    EXPARSE_RETURN_IF_ERROR(shard.file->Write(block.compressed.view()));
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::Status RecordWriter::Finish() {
  EXPARSE_RETURN_IF_ERROR(Flush());
  if (!gzip_) return absl::OkStatus();
  for (const Shard& shard : shards_) {
    std::string end(shard.size == 0 ? kGzipHeader : "");
    end.append(kLastDeflateBlock)
        .append(RawBytes(shard.checksum))
        .append(RawBytes(static_cast<uint32_t>(shard.size)));
    EXPARSE_RETURN_IF_ERROR(shard.file->Write(end));
  }
  return absl::OkStatus();
}

}  // namespace exparse

// Frames records as TFRecord files, and compresses them.

#ifndef EXPARSE_IO_RECORD_WRITER_H_
#define EXPARSE_IO_RECORD_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/buffer.h"
#include "core/record_batch.h"
#include "core/thread_pool.h"
#include "io/byte_writer.h"

namespace exparse {

// Records go to the shards in turn. The writer holds a few megabytes, and one record, however many
// there are. The bytes that it writes do not depend on the threads, or on how the records are
// divided into batches. After a failure it must not be used again.
class RecordWriter {
 public:
  // The shards and the pool must outlive it. With a pool, it compresses on all of its threads. The
  // shards are written only on the caller's.
  RecordWriter(absl::Span<ByteWriter* const> shards, bool gzip, ThreadPool* pool = nullptr);

  absl::Status Write(const RecordBatch& records);
  // Writes what it still holds, and ends each file.
  absl::Status Finish();

 private:
  struct Shard {
    ByteWriter* file;
    Buffer pending = {};
    // These are of all the bytes that have been compressed.
    uint64_t size = 0;
    uint32_t checksum = 0;
  };
  struct Block {
    Shard* shard;
    std::string_view bytes;
    Buffer compressed = {};
  };

  absl::Status Flush();
  absl::Status WriteCompressed();

  std::vector<Shard> shards_;
  bool gzip_;
  ThreadPool* pool_;
  size_t next_shard_ = 0;
  size_t pending_bytes_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_IO_RECORD_WRITER_H_

// Takes a batch's decoded columns, to make something other than tensors of them.

#ifndef EXPARSE_CORE_WRITE_CHUNK_SINK_H_
#define EXPARSE_CORE_WRITE_CHUNK_SINK_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "core/decode/chunk.h"

namespace exparse {

class ChunkSink {
 public:
  virtual ~ChunkSink() = default;

  // The chunks are finished and in order. Their columns last only as long as this call.
  virtual absl::Status Write(absl::Span<Chunk> chunks) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_CHUNK_SINK_H_

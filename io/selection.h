// Decides which records one shard reads in one epoch.

#ifndef EXPARSE_IO_SELECTION_H_
#define EXPARSE_IO_SELECTION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "io/record_reader.h"

namespace exparse {

struct EpochOptions {
  size_t batch_size = 1;
  size_t batch_bytes = SIZE_MAX;  // A batch also ends once its records have this many bytes.
  bool drop_remainder = false;
  // Unless it is zero, the files are shuffled, and so are the records, through this many places.
  size_t shuffle_buffer = 0;
  uint64_t seed = 0;
  uint64_t epoch = 0;
  size_t shard_index = 0;
  size_t shard_count = 1;
  // Gives every shard the same number of batches. Each source must have its number of records.
  bool even_shards = false;
  size_t interleave = 1;  // How many files a shuffle draws from at once.
};

// The files are divided into streams, each of which reads its own in turn. Their records are
// interleaved, and numbered from 0 in that order. The selection has every `stride`th of them, from
// `first` on and before `end`.
struct Selection {
  struct Stream {
    size_t end;       // Its files are those from the end of the stream before it up to here.
    uint64_t weight;  // In proportion to its share of the records, as far as that is known.
  };

  // All the records of these files in order, up to `end`.
  static Selection All(std::vector<Source> files, uint64_t end = UINT64_MAX) {
    const size_t count = files.size();
    return {.files = std::move(files), .streams = {{count, 1}}, .end = end};
  }

  size_t FirstFileOf(size_t stream) const { return stream == 0 ? 0 : streams[stream - 1].end; }
  // How many records it has, if each file has its number of them.
  uint64_t CountRecords() const;

  std::vector<Source> files;
  std::vector<Stream> streams;
  uint64_t first = 0;
  uint64_t stride = 1;
  uint64_t end = UINT64_MAX;
};

// The shards of an epoch have each record once. With `even_shards`, up to one record of each shard
// is left out if it would make a further batch. If there are more shards than sources, this reads
// the start of each source, and fails if it cannot, since other shards might then choose otherwise.
std::optional<ReadError> Select(absl::Span<const Source> sources, const EpochOptions& options,
                                const ReadOptions& reading, Selection& selection);

// Reads the sources whole, on that many threads. Returns the first error, if there is one.
std::optional<ReadError> CountRecords(absl::Span<const Source> sources, const ReadOptions& reading,
                                      size_t threads, std::vector<uint64_t>& counts);

}  // namespace exparse

#endif  // EXPARSE_IO_SELECTION_H_

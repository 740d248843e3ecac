// Decides which records one shard reads in one epoch.

#ifndef EXPARSE_IO_SELECTION_H_
#define EXPARSE_IO_SELECTION_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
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
  // If it has each source's number of records, every shard gets the same number of batches.
  std::vector<uint64_t> record_counts = {};
};

// The records of `files` are numbered from 0, end to end. The selection has every `stride`th of
// them, from `first` on and before `end`.
struct Selection {
  // The records of so many sources, in order, up to `end`.
  static Selection All(size_t sources, uint64_t end = std::numeric_limits<uint64_t>::max()) {
    Selection all{.files = std::vector<size_t>(sources), .end = end};
    std::iota(all.files.begin(), all.files.end(), 0);
    return all;
  }

  std::vector<size_t> files;  // Indices of sources.
  uint64_t first = 0;
  uint64_t stride = 1;
  uint64_t end = std::numeric_limits<uint64_t>::max();
  // The number of records in each of `files`, if they were counted.
  std::vector<uint64_t> counts = {};
};

// The shards of an epoch have each record once. With record counts, up to one record of each shard
// is left out if it would make a further batch. If there are more shards than sources, this reads
// the start of each source, and fails if it cannot, since other shards might then choose otherwise.
std::optional<ReadError> Select(absl::Span<const Source> sources, const EpochOptions& options,
                                const ReadOptions& reading, Selection& selection);

// Reads the sources whole, on that many threads. Returns the first error, if there is one.
std::optional<ReadError> CountRecords(absl::Span<const Source> sources, const ReadOptions& reading,
                                      size_t threads, std::vector<uint64_t>& counts);

}  // namespace exparse

#endif  // EXPARSE_IO_SELECTION_H_

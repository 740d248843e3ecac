// Writes one chunk's part of one feature's tensors. Every staged feature is values
// under levels of row splits; dense, sparse and ragged are three ways to write that.

#ifndef EXPARSE_CORE_ASSEMBLE_PART_WRITER_H_
#define EXPARSE_CORE_ASSEMBLE_PART_WRITER_H_

#include <array>
#include <cstddef>

#include "absl/types/span.h"
#include "core/allowance.h"
#include "core/decode/chunk.h"

namespace exparse {

// The size and place of one chunk's part of one feature.
struct Part {
  size_t elements = 0;  // With padding.
  size_t string_bytes = 0;
  size_t elements_before = 0;  // In earlier chunks.
  size_t string_bytes_before = 0;
  std::array<size_t, 2> longest{};  // The batch's longest row in the first two levels.
  uint64_t unknown_words = 0;       // Known once it is written.
};

// The columns of a sparse feature's index matrix.
size_t IndexRank(const Program::Feature& feature, bool single);

// True if the feature's indices are just (record, position) for every value.
inline bool HasIndexPairs(const Program::Feature& feature, bool single) {
  return feature.spec->has_var_len() && feature.levels == 1 && !single;
}

// These return false if the job is cancelled.

// Writes those pairs for the rows of `splits`, which start at 0 and never fall.
[[nodiscard]] bool WriteIndexPairs(absl::Span<const int64_t> splits, int64_t first_row,
                                   int64_t* out, Meter& meter);

// The feature's tensors are allocated. Parts may be written in parallel.
[[nodiscard]] bool WritePart(const BatchJob& job, const Program::Feature& feature,
                             absl::Span<const Chunk> chunks, size_t chunk, Part& part,
                             Meter& meter);

// Writes the length of each of `splits`' rows, which are records.
void WriteLengths(const Splits& splits, int64_t* out);

}  // namespace exparse

#endif  // EXPARSE_CORE_ASSEMBLE_PART_WRITER_H_

// Turns what a chunk has decoded into the columns that the writers read.

#ifndef EXPARSE_CORE_DECODE_FINISHER_H_
#define EXPARSE_CORE_DECODE_FINISHER_H_

#include <array>
#include <cstddef>
#include <vector>

#include "absl/types/span.h"
#include "core/columns/column.h"
#include "core/columns/column_storage.h"
#include "core/context/inheritance.h"
#include "core/decode/batch_job.h"
#include "core/decode/staging.h"
#include "core/result.h"

namespace exparse {

// For each feature it maps the values to IDs or crosses the inputs, cuts the rows to their
// length, and adds those of a shared context. A finisher can be reused.
class Finisher {
 public:
  struct Decoded {
    const BatchJob& job;
    absl::Span<const StagedColumn> columns;  // One for each of the program's inputs.
    Level items;  // Its `rows` are the chunk's records, whatever their kind.
    size_t refused_records;
    Statistics& statistics;
    Inheritance& inheritance;
    Meter& meter;
  };

  // Returns false if the job has stopped, or if its crosses are over the limit on output.
  [[nodiscard]] bool Finish(const Decoded& chunk);

  // By feature. They view the chunk's memory, and this object's.
  absl::Span<const Column> columns() const { return columns_; }

 private:
  struct Storage {
    std::array<Buffer, 2> mapped;  // The feature's steps write to these in turn.
    LevelBuilder present;          // For a table, the units that are not absent.
    ColumnStorage crossed;
    ColumnStorage cut;
  };

  bool ApplySteps(const Decoded& chunk, size_t index, FeatureCounts& counts);
  bool BuildCross(const Decoded& chunk, size_t index, FeatureCounts& counts);

  // By feature.
  std::vector<Column> columns_;
  std::vector<Storage> storage_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_FINISHER_H_

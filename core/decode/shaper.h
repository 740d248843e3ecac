// Checks and builds the structure that spans a feature's inputs: the blocks of a padded feature,
// ragged partitions and sparse indices. It works on one record, step or item at a time, so no value
// can move to a neighbour, and it visits only those that have one of the feature's keys.

#ifndef EXPARSE_CORE_DECODE_SHAPER_H_
#define EXPARSE_CORE_DECODE_SHAPER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/decode/batch_job.h"
#include "core/decode/fault_log.h"
#include "core/decode/sparse_sorter.h"
#include "core/decode/staging.h"

namespace exparse {

class Shaper {
 public:
  // A block of a chunk that starts at the record `first_record`.
  struct Block {
    size_t first_record;
    size_t first_row;  // The block's first record, counted from that one.
    Level items;       // For ranking lists, it divides the chunk's items among its records.
  };

  // `columns` and the rest are the chunk's.
  Shaper(const BatchJob& job, const Program::Feature& feature, absl::Span<StagedColumn> columns,
         FaultLog& faults, SparseSorter& sorter, Meter& meter);

  // Shapes the newest block. After a fault the shaped levels are unusable. Returns false if the
  // job has stopped.
  [[nodiscard]] bool Shape(const Block& block);

 private:
  using Range = RowCursor::Children;

  // Walks the same level of all the feature's inputs together.
  class Cursor {
   public:
    Cursor(absl::Span<const StagedColumn> columns, LevelBuilder StagedColumn::* level,
           size_t first_row);
    // The next row that any input has, or SIZE_MAX.
    size_t NextRow() const;
    // The children of `row` in one input. Rows must be asked for in rising order.
    Range Take(size_t input, size_t row) { return places_[input].Take(row); }

   private:
    absl::InlinedVector<RowCursor, 4> places_;
  };

  void ShapeLists(const Block& block);
  void ShapeUnits(const Block& block);
  // These work on the unit whose values are `ranges_`. `row` is its row in the feature's values.
  std::optional<Fault> ShapeUnit(size_t row);
  std::optional<Fault> CheckAndSortIndices();
  // Divides `count` blocks among the dimensions of the unit's tensors, and sets it to the number of
  // rows that the partitions then divide.
  std::optional<Fault> ShapeTensors(const Program::TensorShape& shape, size_t& count);
  // Finds the sizes of one of those tensors. Returns the broken rule, or null.
  const char* FindSizes(const Program::TensorShape& shape, size_t tensor,
                        absl::Span<size_t> sizes) const;
  bool SortSparse(size_t count);
  // Divides `count` things into rows, appended to `level`. Returns the broken rule, or null.
  const char* Partition(const Program::Partition& partition, absl::Span<const int64_t> numbers,
                        size_t count, LevelBuilder& level);
  const char* PartitionByRowIds(absl::Span<const int64_t> ids, size_t count, LevelBuilder& level);
  absl::Span<const int64_t> Numbers(size_t input) const;
  Fault MakeFault(v1::Reason reason, size_t input, const char* rule, size_t found,
                  size_t expected) const;
  void Refuse(Fault fault, std::optional<size_t> step);
  // These return false if the job has stopped.
  bool AddRow(LevelBuilder& level, size_t length) { return AddRow(level, level.count(), length); }
  bool AddRow(LevelBuilder& level, size_t row, size_t length);
  bool Spend(size_t work) { return !(stopped_ = stopped_ || !meter_.Spend(work)); }

  const Program::Feature& feature_;
  const size_t width_;
  const absl::Span<StagedColumn> columns_;  // The feature's own.
  const size_t max_rows_;                   // A row id must be below this.
  FaultLog& faults_;
  SparseSorter& sorter_;
  Meter& meter_;
  absl::InlinedVector<Range, 4> ranges_;
  size_t record_ = 0;
  bool stopped_ = false;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SHAPER_H_

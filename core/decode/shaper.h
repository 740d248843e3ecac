// Checks and builds the structure that spans a feature's columns: steps of a
// padded feature, ragged partitions and sparse indices. It works on one record,
// step or item at a time, so no value can move to a neighbour.

#ifndef EXPARSE_CORE_DECODE_SHAPER_H_
#define EXPARSE_CORE_DECODE_SHAPER_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "core/decode/fault.h"
#include "core/decode/staging.h"
#include "core/plan.h"

namespace exparse {

class Shaper {
 public:
  // `columns` are all of a chunk's. A row id at or past `max_rows` is a fault.
  Shaper(const Plan& plan, const Plan::Feature& feature, absl::Span<StagedColumn> columns,
         size_t max_rows, Allowance& allowance);

  // Shapes the chunk's next record, its `row`th, or returns its fault, in which
  // `record` is not set. After a fault the shaped levels are unusable.
  std::optional<Fault> ShapeRecord(size_t row);

  bool out_of_memory() const { return out_of_memory_; }

 private:
  struct Range {
    size_t start;
    size_t size;
  };

  // A `unit` here is a row of the chunk, or a step or item of the record `row_`.
  std::optional<Fault> ShapeUnit(size_t unit);
  std::optional<Fault> ShapeSparse(size_t unit);
  void SortSparse(size_t unit, size_t count);
  // Divides `count` things into rows, appended to `level`. Returns the broken
  // rule, or null.
  const char* Partition(const v1::Partition& partition, absl::Span<const int64_t> numbers,
                        size_t count, Splits& level);
  const char* PartitionByRowIds(absl::Span<const int64_t> ids, size_t count, Splits& level);
  Range Extent(size_t column, size_t unit) const;
  absl::Span<const int64_t> Numbers(size_t column, size_t unit) const;
  Fault MakeFault(v1::Reason reason, size_t column, const char* rule, size_t found,
                  size_t expected) const;
  void AddRow(Splits& level, size_t length);

  const Plan::Feature& feature_;
  const size_t width_;
  const absl::Span<StagedColumn> columns_;  // The feature's own.
  const size_t max_rows_;
  Allowance& allowance_;
  size_t row_ = 0;
  bool out_of_memory_ = false;
  Buffer order_;
  Buffer sorted_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_SHAPER_H_

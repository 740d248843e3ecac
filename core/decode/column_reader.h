// The second pass: decodes one column's cells, by kernel where it can.

#ifndef EXPARSE_CORE_DECODE_COLUMN_READER_H_
#define EXPARSE_CORE_DECODE_COLUMN_READER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/decode/fault.h"
#include "core/decode/general_list.h"
#include "core/decode/kernels.h"
#include "core/decode/staging.h"
#include "core/plan.h"
#include "core/result.h"

namespace exparse {

// The most units in one call to a reader.
inline constexpr size_t kMaxUnits = 128;

// Cells to read, and where they are from.
struct Units {
  CellRun cells;
  // Either consecutive records from `record` on, or consecutive steps or items
  // of that one record, from `first_step` on.
  size_t record;
  bool nested;
  size_t first_step;
  int depth;        // How many levels may nest inside a cell.
  uint32_t* tally;  // tally[unit] grows by the values read.
};

class ColumnReader {
 public:
  // Prepares for a chunk. `kernels` is null to use the general decoder alone.
  void Start(const Plan& plan, const Kernels* kernels, Allowance& allowance,
             std::vector<Fault>& faults, Statistics& statistics);

  // These add to the faults and the counts, and fill a unit at fault as a missing one.
  // False if memory is refused.

  // Decodes every column of the plan's outer scope from `table`, whose cells are the
  // first of each row: into `tensors` if the column is in place, else onto `staged`.
  [[nodiscard]] bool ReadRecords(const Units& table, absl::Span<const Tensor> tensors,
                                 absl::Span<StagedColumn> staged);
  // Decodes steps or items of plan.columns()[index].
  [[nodiscard]] bool Read(size_t index, const Units& units, StagedColumn& staged,
                          FeatureCounts& counts);

  // Finds the faults that Read would in an exact column, and stages nothing.
  [[nodiscard]] bool Check(size_t index, const Units& units);

  // Where a column's counts go, which is nowhere unless it holds a feature's values.
  FeatureCounts& CountsOf(const Plan::Column& column) {
    return column.is_values && counting_ ? statistics_->features[column.feature] : unused_counts_;
  }
  uint32_t* unused_tally() { return unused_tally_.data(); }

 private:
  enum class Outcome : uint8_t { kValues, kMissing, kFault, kNoMemory };

  bool ReadExact(const Plan::Column& column, size_t index, const Units& units, char* out,
                 FeatureCounts& counts);
  void ObserveExact(size_t index, const Units& units, const char* out, FeatureCounts& counts);
  bool ReadVariable(size_t index, const Units& units, StagedColumn& staged, FeatureCounts& counts);
  // `out` is null to write nothing.
  bool ReadDeclinedExact(size_t index, const Units& units, size_t unit, char* out,
                         FeatureCounts& counts);
  // Decodes any one cell into `elements_`, in the column's dtype.
  Outcome ReadCell(size_t index, const Units& units, size_t unit);
  bool DecodeByKernel(const Cell& cell);
  Outcome Convert(size_t index, const Units& units, size_t unit);
  Outcome Refuse(size_t index, const Units& units, size_t unit, Fault fault);
  bool NeedsObserving(const Plan::Column& column, std::string_view values) const;
  void Observe(const Plan::Column& column, std::string_view values, FeatureCounts& counts);

  const Plan* plan_ = nullptr;
  const Kernels* kernels_ = nullptr;
  Allowance* allowance_ = nullptr;
  std::vector<Fault>* faults_ = nullptr;
  Statistics* statistics_ = nullptr;
  bool counting_ = false;
  bool observing_all_ = false;
  FeatureCounts unused_counts_;
  std::array<uint32_t, kMaxUnits> unused_tally_{};
  DecodedList list_;
  Buffer converted_;
  std::string_view elements_;  // Views `list_` or `converted_`.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_COLUMN_READER_H_

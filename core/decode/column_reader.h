// The second pass: decodes one column's cells, by kernel where it can.

#ifndef EXPARSE_CORE_DECODE_COLUMN_READER_H_
#define EXPARSE_CORE_DECODE_COLUMN_READER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/allowance.h"
#include "core/decode/batch_job.h"
#include "core/decode/fault_log.h"
#include "core/decode/list_reader.h"
#include "core/decode/staging.h"
#include "core/result.h"

namespace exparse {

// What it costs a bad record's grace that one more column reads `cell`.
inline size_t CellsToReread(const Cell& cell) { return cell.bytes() / (2 * Meter::kStep); }

// Cells to read, and where they are from.
struct Units {
  CellRun cells;
  // Either consecutive records from `record` on, or consecutive steps or items
  // of that one record, from `first_step` on.
  size_t record;
  bool nested;
  size_t first_step;
  wire::Bounds bounds;  // Inside a cell.
  uint32_t* tally;      // tally[unit] grows by the values read.
  // If given, the steps are whole lists of consecutive records: where each starts, and the last
  // ends.
  absl::Span<const size_t> list_starts = {};
};

class ColumnReader {
 public:
  void Start(const BatchJob& job, Meter& meter, FaultLog& faults, Statistics& statistics);

  // These add to the faults and the counts, and treat a unit at fault as a missing one.
  // False if the job has stopped.

  // Decodes every column of the program's outer scope from `table`, whose cells are the
  // first of each row: into its tensor if the column is in place, else onto `staged`.
  [[nodiscard]] bool ReadRecords(const Units& table, absl::Span<StagedColumn> staged);
  // Decodes steps or items of program.columns()[index].
  [[nodiscard]] bool Read(size_t index, const Units& units, StagedColumn& staged,
                          FeatureCounts& counts);

  // Finds the faults that Read would in an exact column, and stages nothing.
  [[nodiscard]] bool Check(size_t index, const Units& units);

  // Where a column's counts go, which is nowhere unless it holds a feature's values.
  FeatureCounts& CountsOf(const Program::Column& column) {
    return column.is_values && counting_ ? statistics_->features[column.feature] : unused_counts_;
  }
  uint32_t* unused_tally() { return unused_tally_.data(); }
  // Call it after every column has read a group of steps or items.
  void ForgetSharedLists() { lists_.ForgetSharedLists(); }

 private:
  using Outcome = ListReader::Outcome;

  void DropUnaffordableCells(const Units& units);
  bool ReadExact(const Program::Column& column, size_t index, const Units& units, char* out,
                 FeatureCounts& counts);
  bool ObserveExact(size_t index, const Units& units, const char* out, FeatureCounts& counts);
  bool ReadVariable(size_t index, const Units& units, StagedColumn& staged, FeatureCounts& counts);
  // `out` is null to write nothing.
  bool ReadDeclinedExact(size_t index, const Units& units, size_t unit, char* out,
                         FeatureCounts& counts);
  // Decodes any one cell into lists_.elements().
  Outcome ReadCell(size_t index, const Units& units, size_t unit);
  void Refuse(size_t index, const Units& units, size_t unit, Fault fault);
  bool NeedsObserving(const Program::Column& column, std::string_view values) const;
  bool Observe(const Program::Column& column, std::string_view values, FeatureCounts& counts);

  const Program* program_ = nullptr;
  const Kernels* kernels_ = nullptr;
  const Destination* destinations_ = nullptr;
  Meter* meter_ = nullptr;
  FaultLog* faults_ = nullptr;
  Statistics* statistics_ = nullptr;
  bool counting_ = false;
  bool observing_all_ = false;
  FeatureCounts unused_counts_;
  std::array<uint32_t, kMaxSteps> unused_tally_{};
  ListReader lists_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_COLUMN_READER_H_

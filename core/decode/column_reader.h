// The second pass: decodes one key's cells into columns, by kernel where it can.

#ifndef EXPARSE_CORE_DECODE_COLUMN_READER_H_
#define EXPARSE_CORE_DECODE_COLUMN_READER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/context/inheritance.h"
#include "core/decode/batch_job.h"
#include "core/decode/fault_log.h"
#include "core/decode/list_reader.h"
#include "core/decode/staging.h"
#include "core/result.h"
#include "core/scan/cell_table.h"

namespace exparse {

// 0, 1, 2 and so on: the rows of cells where every unit has one.
inline constexpr auto kEveryRow = [] {
  std::array<uint32_t, kMaxSteps> rows{};
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}();

// Consecutive records, items or steps, with the cells of those that have some key.
struct Units {
  size_t count;
  size_t first_row;  // The row of the first unit, in its level of the chunk's columns.
  // The units are either the records from `record` on, or else the steps or items of that one
  // record from `first_step` on.
  size_t record;
  bool nested;
  size_t first_step;
  wire::Bounds bounds;        // Inside a cell.
  uint32_t* tally = nullptr;  // If it is given, tally[unit] grows by the values read.
  absl::Span<Cell> cells = {};
  const uint32_t* rows = kEveryRow.data();  // The unit of each cell, in rising order.
  // If these are given, the steps are whole lists of several records. They tell where each list
  // starts and the last ends, and how far the record of each is after `record`.
  absl::Span<const size_t> list_starts = {};
  const uint32_t* list_records = nullptr;
};

// Its methods treat a unit at fault as a missing one, and return false if the job has stopped.
class ColumnReader {
 public:
  [[nodiscard]] bool Start(const BatchJob& job, Meter& meter, FaultLog& faults,
                           Statistics& statistics, absl::Span<StagedColumn> columns,
                           Inheritance& inheritance);

  // Decodes the rows of `table`, which are `units`, for every input of its scope, and empties it.
  [[nodiscard]] bool ReadTable(CellTable& table, Units units);
  // Decodes the cells of `units` for program.inputs()[index].
  [[nodiscard]] bool Read(size_t index, const Units& units);
  // Call this after every input on a key has read the same cells.
  void ForgetSharedLists() { lists_.ForgetSharedLists(); }

  Presence& presence(size_t index) { return presence_[index]; }

  // Notes that a feature has new rows to shape, if it needs shaping.
  void MarkForShaping(size_t feature);
  // Returns the features that were marked since the last call, in order.
  absl::Span<const size_t> TakeMarked();

 private:
  using Outcome = ListReader::Outcome;

  bool ReadSlot(const CellTable& table, size_t slot, Units units, absl::Span<ScalarCell> scalars);
  bool ReadOverrides(CellTable& table, size_t slot, const Units& units);
  bool Afford(const Program::Input& input, const Units& units);
  bool SpreadScalars(const ScalarPlace& place, absl::Span<ScalarCell> scalars, size_t record,
                     uint32_t* tally);
  bool ReadScalars(size_t index, const Units& units, absl::Span<ScalarCell> scalars);
  bool CompleteScalars(size_t index, const Units& units, absl::Span<ScalarCell> scalars);
  bool ReadExact(size_t index, const Units& units);
  // Decodes the cells from `first` up to `end` to `out`, until one has no values. Returns how many.
  size_t DecodeExact(size_t index, const Units& units, size_t first, size_t end, char* out);
  // Returns the elements of a cell of an exact input, or null.
  const char* ReadExactCell(size_t index, const Units& units, size_t cell);
  bool HandleMissing(size_t index, const Units& units, size_t first_unit, size_t end_unit);
  bool ReadVariable(size_t index, const Units& units);
  // `ends` are where the values of the cells end.
  bool NoteAbsentCells(size_t index, const Units& units, const int64_t* ends);
  // Decodes any one cell into lists_.elements().
  Outcome ReadCell(size_t index, const Units& units, size_t cell);
  void Refuse(size_t index, const Units& units, size_t unit, Fault fault);
  char* PlaceOf(const Program::Input& input, size_t record) const;
  bool IsStep(const Units& units) const {
    return units.nested && program_->kind() == RecordKind::kSequenceExample;
  }
  // True if the feature's statistics need all its values, and not just those that are not finite.
  bool WantsAllValues(const Program::Input& input) const;
  bool Observe(const Program::Input& input, std::string_view values, bool known_finite);

  const Program* program_ = nullptr;
  const Kernels* kernels_ = nullptr;
  const Destination* destinations_ = nullptr;
  Meter* meter_ = nullptr;
  FaultLog* faults_ = nullptr;
  Statistics* statistics_ = nullptr;
  absl::Span<StagedColumn> columns_;
  Inheritance* inheritance_ = nullptr;
  std::vector<Presence> presence_;  // By input.
  bool counting_ = false;
  bool stopped_ = false;
  std::array<uint32_t, kMaxRows> scratch_rows_{};
  Buffer scratch_values_;
  std::vector<size_t> marked_;
  std::vector<size_t> taken_;
  ListReader lists_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_COLUMN_READER_H_

// Reads the inner part of a record: a SequenceExample's feature lists, or a ranking list's items.

#ifndef EXPARSE_CORE_DECODE_NESTED_READER_H_
#define EXPARSE_CORE_DECODE_NESTED_READER_H_

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/decode/column_reader.h"
#include "core/decode/record_scanner.h"

namespace exparse {

// Steps and items are just more cells. It gathers them in groups, and has the column reader stage
// each group. Reusable.
class NestedReader {
 public:
  // A chunk's own.
  struct Parts {
    const BatchJob* job;
    wire::Bounds bounds;  // Inside a record.
    FaultLog* faults;
    RecordScanner* scanner;
    ColumnReader* reader;
    absl::Span<StagedColumn> columns;
  };

  // These return false if the job has stopped.
  [[nodiscard]] bool Start(const Parts& parts);
  // Takes the chunk's records in order.
  [[nodiscard]] bool Read(size_t first, absl::Span<const std::string_view> records);

  // Divides the items among records, for ranking lists.
  const Splits& items() const { return items_; }

 private:
  using Readers = absl::Span<const uint32_t>;

  bool ReadFeatureLists(size_t first, absl::Span<const std::string_view> records);
  // `lists` are one key's, in the records from `first` on.
  bool ReadListsOfKey(Readers readers, size_t first, CellRun lists);
  bool SplitShortList(CellRun lists, size_t row, size_t& steps);
  bool ReadShortLists(size_t index, size_t first, CellRun lists);
  bool ReadFeatureList(Readers readers, size_t record, const Cell& list);
  bool ReadSteps(Readers readers, Units& units);
  void CountSteps(const Program::Column& column, FeatureCounts seen);
  bool EndFeatureList(size_t index, size_t record, const Cell& list, size_t steps,
                      const wire::Damage& damage);
  bool ReadItems(size_t record, std::string_view bytes);
  bool ReadGroup(size_t index, const Units& units, FeatureCounts& counts);
  bool EndRecord(size_t index, size_t record, size_t units);

  Parts parts_{};
  Splits items_;
  size_t max_rows_ = 0;  // Of `cells_`: items, or records with feature lists.
  std::vector<Cell> cells_;
  std::array<Cell, kMaxSteps> steps_;
  std::array<size_t, kMaxUnits + 1> list_starts_{};  // In `steps_`.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_NESTED_READER_H_

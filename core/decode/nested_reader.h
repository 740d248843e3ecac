// Reads the inner part of a record: a SequenceExample's feature lists, or a ranking list's items.

#ifndef EXPARSE_CORE_DECODE_NESTED_READER_H_
#define EXPARSE_CORE_DECODE_NESTED_READER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "core/decode/column_reader.h"
#include "core/scan/record_scanner.h"

namespace exparse {

// Steps and items are just more cells. It gathers them in groups, and has the column reader decode
// each group. A reader can be reused.
class NestedReader {
 public:
  // These belong to a chunk.
  struct Parts {
    const BatchJob* job;
    size_t first_record;
    wire::Bounds bounds;  // Inside a record.
    FaultLog* faults;
    RecordScanner* scanner;
    ColumnReader* reader;
    absl::Span<StagedColumn> columns;
    Inheritance* inheritance;
  };

  // These return false if the job has stopped.
  [[nodiscard]] bool Start(const Parts& parts, size_t block_rows);
  // It takes the chunk's blocks in order.
  [[nodiscard]] bool Read(size_t first, absl::Span<const std::string_view> records);

  // For ranking lists, it divides the items among records.
  const LevelBuilder& items() const { return items_; }

 private:
  using Readers = absl::Span<const uint32_t>;

  bool ReadFeatureLists(size_t first, absl::Span<const std::string_view> records);
  void RefuseMissingLists(size_t index, size_t first, CellTable::Run lists);
  // `lists` are one key's, and their rows count from the record `first`.
  bool ReadListsOfKey(Readers readers, size_t first, CellTable::Run lists);
  bool SplitShortList(absl::Span<const Cell> lists, size_t list, size_t& steps);
  bool ReadShortLists(size_t index, size_t first, absl::Span<const uint32_t> rows);
  bool ReadFeatureList(Readers readers, size_t record, const Cell& list);
  bool ReadSteps(Readers readers, Units& units);
  bool EndShortLists(size_t index, size_t first, absl::Span<const uint32_t> rows);
  bool EndFeatureList(size_t index, size_t record, size_t steps, const wire::Damage& damage);
  bool ReadItems(size_t record, std::string_view bytes);

  Parts parts_{};
  LevelBuilder items_;
  size_t item_bytes_ = 0;  // The least output for the items that have been read.
  CellTable table_;        // Its rows are items, or records with feature lists.
  std::array<uint32_t, kMaxRows> item_tally_{};
  std::array<Cell, kMaxSteps> steps_;
  std::array<size_t, kMaxUnits + 1> list_starts_{};  // In `steps_`.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_NESTED_READER_H_

// What a scan has found in a block of records or items, arranged to be read key by key.

#ifndef EXPARSE_CORE_SCAN_CELL_TABLE_H_
#define EXPARSE_CORE_SCAN_CELL_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/compile/program.h"
#include "core/decode/cell.h"
#include "core/scan/scalar_cell.h"

namespace exparse {

// The table has a row for each record or item. Plain scalars go straight to a column of their own.
// All other values are logged as cells, in pages that each key takes as it needs them, so a key
// that a row lacks costs it nothing. A later value for a key replaces an earlier one. A table can
// be reused.
class CellTable {
 public:
  // The cells of one key, and the rows that they are from, in rising order.
  struct Run {
    absl::Span<Cell> cells;
    const uint32_t* rows = nullptr;
  };

  // These two return false if memory is refused.

  // Empties the table, for up to `max_rows` rows at a time. Without `scalars`, all values are
  // logged.
  [[nodiscard]] bool Start(const Program::Scope& scope, size_t max_rows, bool scalars,
                           Allowance& allowance);
  [[nodiscard]] bool AddRow(Allowance& allowance) {
    ++rows_;
    return pages_ + spare_pages_ <= page_room_ || Grow(allowance);
  }

  // The newest row's cell in the first column of scalars.
  ScalarCell* scalar_row() { return scalars_.data() + rows_ - 1; }

  // Sets the newest row's value for a key that has no column of scalars.
  void Log(size_t slot, Cell cell) {
    Tail& tail = tails_[slot];
    if (ABSL_PREDICT_FALSE(tail.rows == rows_)) {
      --tail.next;
    } else if (ABSL_PREDICT_FALSE(tail.next == tail.end)) {
      AddPage(slot);
    }
    const uint32_t at = tail.next++;
    tail.rows = static_cast<uint32_t>(rows_);
    cell_rows_.as<uint32_t>().data()[at] = tail.rows - 1;
    cells_.as<Cell>().data()[at] = cell;
  }
  // The same for any key.
  void Put(size_t slot, Cell cell);

  const Program::Scope& scope() const { return *scope_; }
  size_t rows() const { return rows_; }
  bool IsScalar(size_t slot) const {
    return has_scalars_ && scope_->scalars[slot].kind != ListKind::kNone;
  }
  // The column of such a key. A cell that is present there is later than one in the log.
  absl::Span<ScalarCell> scalars(size_t slot) {
    return {&scalars_[scope_->scalars[slot].first_cell], rows_};
  }

  // The slots that have values or are always read, in rising order, and perhaps others.
  absl::Span<const uint32_t> SlotsToRead();
  // Takes a key's cells out of the log. They last until the next call.
  Run Take(size_t slot) {
    if (tails_[slot].end == 0) return {};
    const Tail tail = std::exchange(tails_[slot], {});
    if (spare_pages_ > 0) return JoinPages(tail);
    const size_t first = tail.end - page_cells_;
    return {{cells_.as<Cell>().data() + first, tail.next - first},
            cell_rows_.as<uint32_t>().data() + first};
  }
  // Removes the rows, once every slot has been taken and its scalars have been cleared.
  void EndBlock() {
    rows_ = 0;
    pages_ = 0;
  }

 private:
  // The end of one key's cells. All zeros mean that it has none.
  struct Tail {
    uint32_t next = 0;  // Where its next cell goes.
    uint32_t end = 0;   // Where its last page ends.
    uint32_t rows = 0;  // The rows of the table when its last cell was added.
  };
  struct Page {
    uint32_t slot;
    uint32_t previous_end;  // Where the key's page before this one ends, or 0.
  };

  void AddPage(size_t slot) {
    Tail& tail = tails_[slot];
    page_list_[pages_] = {static_cast<uint32_t>(slot), tail.end};
    tail.next = static_cast<uint32_t>(pages_++ * page_cells_);
    tail.end = tail.next + static_cast<uint32_t>(page_cells_);
  }
  Run JoinPages(Tail tail);
  bool Grow(Allowance& allowance);

  const Program::Scope* scope_ = nullptr;
  size_t rows_ = 0;
  std::vector<ScalarCell> scalars_;
  bool has_scalars_ = false;

  Buffer cells_;
  Buffer cell_rows_;
  std::vector<Page> page_list_;
  std::vector<Tail> tails_;  // By slot.
  size_t page_cells_ = 0;
  size_t pages_ = 0;
  size_t page_room_ = 0;
  size_t spare_pages_ = 0;  // The room for pages that one more row may need.

  std::vector<uint32_t> all_slots_;
  std::vector<uint32_t> some_slots_;
  std::vector<Cell> run_cells_;
  std::vector<uint32_t> run_rows_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_CELL_TABLE_H_

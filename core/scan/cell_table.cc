#include "core/scan/cell_table.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "core/decode/plain_scalar.h"

namespace exparse {
namespace {

template <typename T>
bool AtLeast(std::vector<T>& vector, size_t size, Allowance& allowance) {
  if (!allowance.Fit(vector, size)) return false;
  if (vector.size() < size) vector.resize(size);
  return true;
}

}  // namespace

bool CellTable::Start(const Program::Scope& scope, size_t max_rows, bool scalars,
                      Allowance& allowance) {
  // A block that was read to its end has left every scalar and slot empty.
  if (rows_ > 0) {
    scalars_.clear();
    tails_.clear();
  }
  EndBlock();
  scope_ = &scope;
  has_scalars_ = scalars;
  const size_t slots = scope.keys.size();
  // With few keys each has one page for all its cells. Its size keeps pages from evicting each
  // other.
  constexpr size_t kMostCellsInWholePages = 16384;
  constexpr size_t kSmallPageCells = 16;
  const bool whole = max_rows <= kSmallPageCells || slots * max_rows <= kMostCellsInWholePages;
  page_cells_ = whole ? max_rows + (max_rows > kSmallPageCells ? 4 : 0) : kSmallPageCells;
  spare_pages_ = whole ? 0 : slots;
  const size_t numbered = all_slots_.size();
  if (!AtLeast(scalars_, std::max(scalars ? scope.scalar_cells : 0, max_rows), allowance) ||
      !AtLeast(tails_, slots, allowance) || !allowance.Fit(some_slots_, slots) ||
      !AtLeast(run_cells_, max_rows, allowance) || !AtLeast(run_rows_, max_rows, allowance) ||
      !AtLeast(all_slots_, slots, allowance)) {
    return false;
  }
  std::iota(all_slots_.data() + numbered, all_slots_.data() + all_slots_.size(), numbered);
  return Grow(allowance);
}

bool CellTable::Grow(Allowance& allowance) {
  page_room_ = 2 * pages_ + scope_->keys.size();
  cells_.Resize(pages_ * page_cells_ * sizeof(Cell));
  cell_rows_.Resize(pages_ * page_cells_ * sizeof(uint32_t));
  const size_t more = (page_room_ - pages_) * page_cells_;
  return AtLeast(page_list_, page_room_, allowance) &&
         cells_.Reserve(more * sizeof(Cell), allowance) &&
         cell_rows_.Reserve(more * sizeof(uint32_t), allowance);
}

void CellTable::Put(size_t slot, Cell cell) {
  if (IsScalar(slot)) {
    const auto string = scope_->scalars[slot].kind == ListKind::kBytes
                            ? ReadOnlyRun(cell, ListKind::kBytes)
                            : std::nullopt;
    scalars(slot).back() = string ? ScalarCell::Of({string->data(), string->size()}) : ScalarCell();
    if (string) return;
  }
  Log(slot, cell);
}

absl::Span<const uint32_t> CellTable::SlotsToRead() {
  constexpr size_t kVisitsPerSort = 4;
  const std::vector<uint32_t>& always = scope_->always_read;
  if (scope_->keys.size() <= kVisitsPerSort * (pages_ + always.size()))
    return {all_slots_.data(), scope_->keys.size()};
  some_slots_ = always;
  for (const Page& page : absl::MakeSpan(page_list_.data(), pages_)) {
    if (page.previous_end == 0) some_slots_.push_back(page.slot);
  }
  std::ranges::sort(some_slots_);
  some_slots_.erase(std::unique(some_slots_.begin(), some_slots_.end()), some_slots_.end());
  return some_slots_;
}

CellTable::Run CellTable::JoinPages(Tail tail) {
  size_t first = rows_;
  for (size_t next = tail.next, end = tail.end; end != 0;
       next = end = page_list_[end / page_cells_ - 1].previous_end) {
    const size_t start = end - page_cells_;
    first -= next - start;
    std::copy_n(cells_.as<Cell>().data() + start, next - start, &run_cells_[first]);
    std::copy_n(cell_rows_.as<uint32_t>().data() + start, next - start, &run_rows_[first]);
  }
  return {{&run_cells_[first], rows_ - first}, &run_rows_[first]};
}

}  // namespace exparse

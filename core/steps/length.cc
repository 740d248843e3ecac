#include "core/steps/length.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace exparse {

bool CutRows(const Length& length, Column& column, ColumnStorage& storage, Meter& meter) {
  Level& outer = column.levels[length.level];
  if (outer.Longest() <= length.steps) return meter.Spend(outer.count);
  Level* const inner = length.level + 1 < column.levels.size() ? &outer + 1 : nullptr;
  Allowance& allowance = meter.allowance();
  storage.Clear();
  auto& [outer_rows, inner_rows] = storage.levels;
  int64_t* const ends = outer_rows.AddEnds(outer.count, allowance);
  if (ends == nullptr) return false;
  const int64_t* const starts = ends - 1;
  const size_t child_bytes = column.block * column.width;
  for (size_t i = 0, next = 0; i < outer.count; ++i) {
    const size_t kept = std::min(outer.length(i), length.steps);
    size_t first = length.keeps_last ? outer.start(i + 1) - kept : outer.start(i);
    size_t end = first + kept;
    ends[i] = starts[i] + static_cast<int64_t>(kept);
    if (inner != nullptr) {
      // The kept rows of the inner level are numbered anew, and stand for their children.
      while (next < inner->count && inner->row(next) < first) ++next;
      const size_t first_child = inner->start(next);
      for (; next < inner->count && inner->row(next) < end; ++next) {
        const size_t row = static_cast<size_t>(starts[i]) + inner->row(next) - first;
        if (!meter.Spend(Meter::kStep) ||
            !(inner->offsets == nullptr ? inner_rows.AddRows(row, 1, allowance)
                                        : inner_rows.AddRow(row, inner->length(next), allowance)))
          return false;
      }
      first = first_child;
      end = inner->start(next);
    }
    const std::string_view values =
        column.values.substr(first * child_bytes, (end - first) * child_bytes);
    char* const out = storage.values.Extend<char>(values.size(), allowance);
    if (out == nullptr || !meter.Spend(Meter::kStep) ||
        !meter.Copy(out, values.data(), values.size()))
      return false;
  }
  outer.offsets = starts;
  if (inner != nullptr) *inner = inner_rows.View(outer.children(), inner->offsets != nullptr);
  column.values = storage.values.view();
  return true;
}

}  // namespace exparse

// Builds one level of a column, a few rows at a time.

#ifndef EXPARSE_CORE_COLUMNS_LEVEL_BUILDER_H_
#define EXPARSE_CORE_COLUMNS_LEVEL_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/buffer.h"
#include "core/columns/column.h"

namespace exparse {

// Rows are added in rising order, and either all have offsets or none has. The methods that add
// return false or null if memory is refused. A builder can be reused.
class LevelBuilder {
 public:
  void Clear() {
    count_ = 0;
    present_.Resize(0);
    offsets_.Resize(0);
  }

  // Marks `count` consecutive rows as present.
  [[nodiscard]] bool AddRows(size_t first, size_t count, Allowance& allowance) {
    return Mark(count, allowance, [=](size_t i) { return first + i; });
  }
  // Marks the row `first + row` as present, for each of `rows`.
  [[nodiscard]] bool AddRows(size_t first, absl::Span<const uint32_t> rows, Allowance& allowance) {
    return Mark(rows.size(), allowance, [=](size_t i) { return first + rows[i]; });
  }
  // Returns room for where the children of the `count` newest rows end. The offset before them is
  // set already.
  [[nodiscard]] int64_t* AddEnds(size_t count, Allowance& allowance) {
    if (offsets_.size() == 0 && !offsets_.Append(int64_t{0}, allowance)) return nullptr;
    return offsets_.Extend<int64_t>(count, allowance);
  }
  // Adds one present row with `length` children.
  [[nodiscard]] bool AddRow(size_t row, size_t length, Allowance& allowance) {
    int64_t* end = AddRows(row, 1, allowance) ? AddEnds(1, allowance) : nullptr;
    if (end != nullptr) *end = end[-1] + static_cast<int64_t>(length);
    return end != nullptr;
  }

  size_t count() const { return count_; }
  size_t children() const {
    return offsets_.size() == 0 ? 0 : static_cast<size_t>(offsets_.as<int64_t>().back());
  }

  // A view of a level with `rows` rows in all, which lasts until the builder changes.
  Level View(size_t rows, bool has_offsets = true) const {
    static constexpr int64_t kZero = 0;
    const int64_t* offsets = offsets_.size() == 0 ? &kZero : offsets_.as<int64_t>().data();
    return {rows, count_, present_.size() == 0 ? nullptr : present_.as<int64_t>().data(),
            has_offsets ? offsets : nullptr};
  }

 private:
  // Row numbers are stored only once some row has been left out.
  template <typename RowAt>
  bool Mark(size_t count, Allowance& allowance, RowAt row_at) {
    if (count == 0) return true;
    const size_t before = std::exchange(count_, count_ + count);
    const bool had_gaps = present_.size() > 0;
    if (!had_gaps && row_at(count - 1) == count_ - 1) return true;
    auto* out = present_.Extend<int64_t>(had_gaps ? count : count_, allowance);
    if (out == nullptr) return false;
    for (size_t row = 0; !had_gaps && row < before; ++row) *out++ = static_cast<int64_t>(row);
    for (size_t i = 0; i < count; ++i) out[i] = static_cast<int64_t>(row_at(i));
    return true;
  }

  size_t count_ = 0;
  Buffer present_;
  Buffer offsets_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_COLUMNS_LEVEL_BUILDER_H_

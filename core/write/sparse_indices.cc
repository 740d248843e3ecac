#include "core/write/sparse_indices.h"

#include <algorithm>
#include <cstring>

#include "core/base/saturating.h"

namespace exparse {
namespace {

// `row_of(index)` gives the row that an index lies in, or any number past the last.
template <typename RowOf>
bool ReadSplits(absl::Span<const int64_t> indices, size_t rank, absl::Span<int64_t> splits,
                RowOf row_of) {
  // Rows are short and their lengths vary, so neither loop branches on where one ends.
  std::ranges::fill(splits, 0);
  const size_t rows = splits.size() - 1;
  size_t last_row = 0;
  uint64_t next_position = 0;
  uint64_t wrong = 0;
  int64_t done = 0;
  for (const int64_t* index = indices.begin(); index != indices.end(); index += rank) {
    const size_t row = row_of(index);
    if (row >= rows || row < last_row) return false;
    const auto position = static_cast<uint64_t>(index[rank - 1]);
    wrong |= position ^ (next_position & -static_cast<uint64_t>(row == last_row));
    next_position = position + 1;
    last_row = row;
    splits[row + 1] = ++done;
  }
  int64_t end = 0;
  for (int64_t& split : splits) split = end = std::max(end, split);
  return wrong == 0;
}

// The same for pairs of a row and a position, with less work for each. A row's last pair tells its
// length, so the splits come from those alone. Every other pair must be one step from the one
// before it, which a count of such steps confirms.
bool ReadSplitsOfPairs(absl::Span<const int64_t> indices, absl::Span<int64_t> splits) {
  using Words = uint32_t __attribute__((vector_size(2 * sizeof(int64_t))));
  const auto words_that_step = [&](size_t pair) {  // All ones in each.
    Words before;
    Words after;
    std::memcpy(&before, &indices[2 * pair - 2], sizeof(Words));
    std::memcpy(&after, &indices[2 * pair], sizeof(Words));
    return after - before == Words{0, 0, 1, 0};
  };
  const size_t pairs = indices.size() / 2;
  decltype(words_that_step(0)) missing_steps{};
#pragma GCC unroll 4
  for (size_t pair = 1; pair < pairs; ++pair) missing_steps += words_that_step(pair) + 1;

  size_t next_row = splits.size() - 1;
  for (size_t end = pairs; end > 0;) {
    const auto row = static_cast<size_t>(indices[2 * end - 2]);
    const auto last = static_cast<size_t>(indices[2 * end - 1]);
    if (row >= next_row || last >= end) return false;
    while (next_row > row) splits[next_row--] = static_cast<int64_t>(end);
    end -= last + 1;
    if (end > 0) missing_steps -= words_that_step(end) + 1;
  }
  std::fill_n(splits.begin(), next_row + 1, 0);
  return (missing_steps[0] | missing_steps[1] | missing_steps[2] | missing_steps[3]) == 0;
}

}  // namespace

bool WriteIndexPairs(const Level& level, int64_t first_row, int64_t* out, Meter& meter) {
  // Writing whole groups, and letting the next row overwrite the excess, spares most of the
  // mispredicted loop exits.
  constexpr size_t kGroup = 16;
  constexpr size_t kShortRow = 4096;
  using Pair = int64_t __attribute__((vector_size(16)));
  const size_t total = level.children();
  const bool are_tiny = total <= 2 * level.count;
  for (size_t i = 0; i < level.count; ++i) {
    Pair pair = {first_row + static_cast<int64_t>(level.row(i)), 0};
    size_t at = level.start(i);
    const size_t end = level.start(i + 1);
    const auto write = [&] {
      std::memcpy(out + 2 * at++, &pair, sizeof(pair));
      pair += Pair{0, 1};
    };
    const auto write_groups = [&]<size_t kCount>() {
      do {
#pragma GCC unroll 16
        for (size_t n = 0; n < kCount; ++n) write();
      } while (at < end);
    };
    if (end + (are_tiny ? 2 : kGroup) > total || end - at > kShortRow) {
      const auto write_slice = [&](size_t first, size_t last) {
        for (size_t n = first; n < last; ++n) write();
      };
      if (!meter.InSlices(end - at, sizeof(Pair), write_slice)) return false;
      continue;
    }
    if (!meter.Spend(Meter::kStep + (end - at) * sizeof(Pair))) return false;
    are_tiny ? write_groups.operator()<2>() : write_groups.operator()<kGroup>();
  }
  return true;
}

size_t SparseRows::count() const {
  const bool has_steps = !starts.empty() && dims.size() >= 2;
  size_t rows = has_steps ? static_cast<size_t>(starts.back()) : 1;
  for (const int64_t dim : dims.subspan(has_steps ? 2 : 0))
    rows = SaturatingMultiply(rows, static_cast<size_t>(dim));
  return rows;
}

bool ReadRowSplits(absl::Span<const int64_t> indices, const SparseRows& rows,
                   absl::Span<int64_t> splits) {
  const absl::Span<const int64_t> dims = rows.dims;
  if (dims.size() == 1 && indices.size() <= UINT32_MAX) return ReadSplitsOfPairs(indices, splits);
  const bool has_steps = !rows.starts.empty() && dims.size() >= 2;
  if (has_steps && std::ssize(rows.starts) - 1 != dims[0]) return false;
  return ReadSplits(indices, dims.size() + 1, splits, [&](const int64_t* index) {
    size_t row = 0;
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (index[dim] < 0 || index[dim] >= dims[dim]) return SIZE_MAX;
      const bool is_step = has_steps && dim == 1;
      const size_t end = is_step ? static_cast<size_t>(rows.starts[row + 1]) : SIZE_MAX;
      row =
          (is_step ? static_cast<size_t>(rows.starts[row]) : row * static_cast<size_t>(dims[dim])) +
          static_cast<size_t>(index[dim]);
      if (row >= end) return SIZE_MAX;
    }
    return row;
  });
}

}  // namespace exparse

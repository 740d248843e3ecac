#include "core/columns/row_copier.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "core/base/saturating.h"
#include "core/columns/elements.h"

namespace exparse {
namespace {

bool AppendRepeated(std::string_view bytes, size_t times, Buffer& to, Meter& meter) {
  const size_t total = SaturatingMultiply(bytes.size(), times);
  char* out = to.Extend<char>(total, meter.allowance());
  return out != nullptr && Repeat(bytes, total, out, meter);
}

}  // namespace

bool RowCopier::Start(const Column& like, Allowance& allowance) {
  if (!allowance.Fit(levels_, like.levels.size()) || !allowance.Fit(indices_, like.indices.size()))
    return false;
  levels_.resize(like.levels.size());
  indices_.resize(like.indices.size());
  for (Built& level : levels_) {
    level.builder.Clear();
    level.rows = 0;
  }
  values_.Resize(0);
  for (Buffer& indices : indices_) indices.Resize(0);
  return true;
}

bool RowCopier::Append(const Column& from, size_t first, size_t end, size_t times, Meter& meter) {
  Allowance& allowance = meter.allowance();
  for (size_t depth = 0; depth < levels_.size(); ++depth) {
    const Level& level = from.levels[depth];
    LevelBuilder& builder = levels_[depth].builder;
    const size_t rows = end - first;
    const size_t row = std::exchange(levels_[depth].rows, levels_[depth].rows + rows * times);
    const size_t begin = level.PositionOf(first);
    const size_t count = level.PositionOf(end) - begin;
    if (count == rows && !builder.AddRows(row, rows * times, allowance)) return false;
    for (size_t time = 0; count > 0 && count < rows && time < times; ++time) {
      for (size_t i = begin; i < begin + count; ++i) {
        if (!builder.AddRows(row + time * rows + level.row(i) - first, 1, allowance)) return false;
      }
      if (!meter.Spend(count * Meter::kStep)) return false;
    }
    if (level.offsets != nullptr && count > 0) {
      int64_t* ends = builder.AddEnds(count * times, allowance);
      if (ends == nullptr) return false;
      int64_t total = ends[-1];
      for (size_t time = 0; time < times; ++time) {
        for (size_t i = begin; i < begin + count; ++i)
          *ends++ = total += static_cast<int64_t>(level.length(i));
        if (!meter.Spend(count)) return false;
      }
    }
    first = level.start(begin);
    end = level.start(begin + count);
  }
  for (size_t i = 0; i < indices_.size(); ++i) {
    if (!AppendRepeated({reinterpret_cast<const char*>(from.indices[i] + first),
                         (end - first) * sizeof(int64_t)},
                        times, indices_[i], meter))
      return false;
  }
  const size_t child_bytes = from.block * from.width;
  return AppendRepeated(from.values.substr(first * child_bytes, (end - first) * child_bytes), times,
                        values_, meter) &&
         meter.Spend(levels_.size() * Meter::kStep);
}

void RowCopier::View(Column& column) const {
  column.values = values_.view();
  for (size_t depth = 0; depth < levels_.size(); ++depth)
    column.levels[depth] =
        levels_[depth].builder.View(levels_[depth].rows, column.levels[depth].offsets != nullptr);
  for (size_t i = 0; i < indices_.size(); ++i) column.indices[i] = indices_[i].as<int64_t>().data();
}

}  // namespace exparse

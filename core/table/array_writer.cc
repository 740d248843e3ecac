#include "core/table/array_writer.h"

#include <cstring>

#include "core/columns/elements.h"
#include "core/write/row_ends.h"
#include "core/write/value_writer.h"

namespace exparse {
namespace {

template <size_t kWidth>
bool Scatter(const char* values, const Level& places, char* out, Meter& meter) {
  return meter.InSlices(places.count, kWidth, [=, rows = places.present](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i)
      std::memcpy(out + static_cast<size_t>(rows[i]) * kWidth, values + i * kWidth, kWidth);
  });
}

}  // namespace

template <typename T>
T* ArrayWriter::Allocate(size_t count) {
  return memory_.emplace_back().Extend<T>(count, meter_.allowance());
}

bool ArrayWriter::WriteValidity(const Level& level, ArrowColumn::Validity& out) {
  if (level.count == level.rows) return true;
  const size_t words = (level.rows + 63) / 64;
  auto* const bits = Allocate<uint64_t>(words);
  out = {reinterpret_cast<const char*>(bits), static_cast<int64_t>(level.rows - level.count)};
  if (bits == nullptr || !meter_.Zero(reinterpret_cast<char*>(bits), words * sizeof(*bits)))
    return false;
  // The word stays in a register, so that no step waits for the store before it.
  uint64_t word = 0;
  size_t last = 0;
  return meter_.InSlices(level.count, 1, [&, level](size_t first, size_t end) {
    uint64_t own = word;
    size_t at = last;
    for (size_t i = first; i < end; ++i) {
      const size_t row = level.row(i);
      own = (row / 64 == at ? own : 0) | uint64_t{1} << row % 64;
      bits[at = row / 64] = own;
    }
    word = own;
    last = at;
  });
}

template <typename StartOf>
const int32_t* ArrayWriter::WriteOffsets(const Level& level, StartOf start_of) {
  auto* const offsets = Allocate<int32_t>(level.rows + 1);
  if (offsets == nullptr) return nullptr;
  offsets[0] = 0;
  return WriteEnds(level, start_of, offsets + 1, meter_) ? offsets : nullptr;
}

bool ArrayWriter::WriteNumbers(const Column& column, const Level& places, ArrowColumn& out) {
  const std::string_view values = column.values;
  const size_t bytes = places.rows * column.width;
  char* const data = Allocate<char>(bytes);
  out.data = data;
  if (data == nullptr) return false;
  if (places.present == nullptr)
    return meter_.Copy(data, values.data(), values.size()) &&
           meter_.Zero(data + values.size(), bytes - values.size());
  const auto scatter = column.width == 8   ? Scatter<8>
                       : column.width == 4 ? Scatter<4>
                       : column.width == 2 ? Scatter<2>
                                           : Scatter<1>;
  return meter_.Zero(data, bytes) && scatter(values.data(), places, data, meter_);
}

bool ArrayWriter::WriteStrings(const Column& column, const Level& places, ArrowColumn& out) {
  const absl::Span<const StringRef> strings = AsStrings(column.values);
  size_t bytes = 0;
  if (!AddSizes(strings, bytes, meter_)) return false;
  const bool has_gaps = places.count < places.rows;
  string_starts_.Resize(0);
  char* const data = Allocate<char>(bytes);
  int32_t* const starts =
      has_gaps ? string_starts_.Extend<int32_t>(strings.size() + 1, meter_.allowance())
               : Allocate<int32_t>(strings.size() + 1);
  if (data == nullptr || starts == nullptr) return false;
  starts[0] = 0;
  if (!StringWriter(strings, {}, data, 0, bytes, starts + 1, meter_).Copy(strings.size()))
    return false;
  out.data = data;
  out.string_offsets =
      has_gaps ? WriteOffsets(places, [starts](size_t i) { return starts[i]; }) : starts;
  return out.string_offsets != nullptr;
}

bool ArrayWriter::Write(const Column& column, ArrowColumn& out) {
  absl::Span<const Level> lists = column.levels;
  Level places{column.size(), column.size()};
  size_t block = column.block;
  if (lists.back().offsets == nullptr && block == 1) {
    places = lists.back();
    lists.remove_suffix(1);
  }
  out.shape = {static_cast<int64_t>(places.rows)};
  if (!WriteValidity(places, out.validity) ||
      !(out.dtype == v1::DATA_TYPE_STRING ? WriteStrings(column, places, out)
                                          : WriteNumbers(column, places, out)))
    return false;
  for (; !lists.empty(); lists.remove_suffix(1), block = 1) {
    const Level level = lists.back();
    const int32_t* offsets =
        WriteOffsets(level, [level, block](size_t i) { return level.start(i) * block; });
    out.lists.push_back({reinterpret_cast<const char*>(offsets), level.rows, /*is_large=*/false});
    if (offsets == nullptr || !WriteValidity(level, out.lists.back().validity)) return false;
  }
  return true;
}

}  // namespace exparse

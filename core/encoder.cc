#include "core/encoder.h"

#include <algorithm>
#include <new>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/encode/column_writer.h"
#include "core/encode/refusal.h"
#include "core/error.h"
#include "core/parse_options.h"

namespace exparse {
namespace {

// Protobuf's own limit.
constexpr size_t kMaxRecordBytes = kMaxOutputBytes;

absl::Status RecordTooLarge(const std::string& which) {
  return LimitError("", "the size of " + which, kMaxRecordBytes);
}

absl::Status CheckColumn(const NamedColumn& named, size_t rows, size_t levels) {
  const Column& column = named.column;
  if (!IsUtf8(named.name)) return CannotEncode(named.name, "a key must be UTF-8");
  if (column.levels.size() != levels || !column.indices.empty())
    return CannotEncode(named.name,
                        "a feature has one level, a feature list has two, and neither has indices");
  if (column.levels[0].rows != rows)
    return CannotEncode(named.name, absl::StrCat("it has ", column.levels[0].rows,
                                                 " rows, and the other columns have ", rows));
  size_t width = WidthOf(named.dtype);
  if (named.dtype == v1::DATA_TYPE_UNSPECIFIED) width = column.width;
  if (width == 0 || column.width != width ||
      column.levels.back().children() * column.block != column.size() ||
      (levels > 1 && column.levels[0].children() != column.levels[1].rows))
    return CannotEncode(named.name, "its levels and its dtype do not fit its values");
  return absl::OkStatus();
}

// The columns of one map of the records.
class MapWriter {
 public:
  absl::Status Start(const std::vector<NamedColumn>& columns, size_t rows, size_t levels) {
    std::vector<const NamedColumn*> sorted;
    sorted.reserve(columns.size());
    for (const NamedColumn& named : columns) {
      EXPARSE_RETURN_IF_ERROR(CheckColumn(named, rows, levels));
      sorted.push_back(&named);
    }
    std::ranges::sort(sorted, {}, &NamedColumn::name);
    if (const auto twice = std::ranges::adjacent_find(sorted, {}, &NamedColumn::name);
        twice != sorted.end())
      return CannotEncode((*twice)->name, "two columns have this name");
    writers_.reserve(sorted.size());
    for (const NamedColumn* named : sorted) {
      EXPARSE_RETURN_IF_ERROR(writers_.emplace_back(*named).Convert());
      const Column& column = named->column;
      weight_ += column.values.size() +
                 column.levels[0].count * (named->name.size() + kHeaderBytes) +
                 column.levels.back().rows * (levels - 1) * kHeaderBytes;
    }
    return absl::OkStatus();
  }

  void Write(size_t first, size_t end, size_t first_map, PieceList& pieces) {
    for (ColumnWriter& writer : writers_) writer.Write(first, end, first_map, pieces);
  }

  // About the bytes that it makes, apart from those of long strings.
  size_t weight() const { return weight_; }

 private:
  static constexpr size_t kHeaderBytes = 16;

  std::vector<ColumnWriter> writers_;
  size_t weight_ = 0;
};

// The first `rows` maps of `pieces` are the records' features, and the rest their feature lists.
// There is room for `later` more bytes afterwards.
absl::Status AppendRecords(PieceList& pieces, size_t rows, size_t later, EncodedRecords& records) {
  const size_t first = records.size();
  size_t end = records.bytes.size();
  for (size_t row = 0; row < rows; ++row) {
    size_t bytes = 0;
    for (const size_t map : {row, rows + row})
      bytes += pieces.bytes(map) == 0 ? 0 : FieldBytes(pieces.bytes(map));
    if (bytes > kMaxRecordBytes)
      return RecordTooLarge(absl::StrCat("the record of row ", first + row));
    records.offsets.push_back(static_cast<int64_t>(end += bytes));
  }
  Allowance unlimited;
  Buffer& buffer = records.bytes;
  if (end + kSlack >= buffer.capacity() &&
      !buffer.Reserve(end - buffer.size() + later + kSlack, unlimited))
    return OutOfMemory();
  char* out = buffer.end();
  buffer.Resize(end);
  for (size_t row = 0; row < rows; ++row) {
    for (const size_t map : {row, rows + row}) {
      const size_t bytes = pieces.bytes(map);
      if (bytes == 0) continue;
      out += FieldBytes(bytes);
      PrependHeader(map == row ? wire::kField1 : wire::kField2, bytes, out - bytes);
      pieces.Place(map, out - bytes);
    }
  }
  pieces.Write();
  return absl::OkStatus();
}

absl::Status EncodeInBlocks(const ColumnBatch& columns, EncodedRecords& records) {
  // A block's pieces are written and then read, so they should stay in cache.
  constexpr size_t kBlockWeight = size_t{96} << 10;
  constexpr size_t kLeastRows = 16;
  constexpr size_t kMostRows = 1024;
  constexpr size_t kWeightOfVisit = 16;
  const size_t rows = columns.rows;
  MapWriter features;
  MapWriter lists;
  EXPARSE_RETURN_IF_ERROR(features.Start(columns.features, rows, 1));
  EXPARSE_RETURN_IF_ERROR(lists.Start(columns.feature_lists, rows, 2));
  const size_t row_weight = (features.weight() + lists.weight()) / std::max<size_t>(rows, 1) + 1;
  // Each block visits every column, so a great many sparse columns need longer blocks.
  const size_t count_of_columns = columns.features.size() + columns.feature_lists.size();
  const size_t block_rows = std::max(std::clamp(kBlockWeight / row_weight, kLeastRows, kMostRows),
                                     count_of_columns * kWeightOfVisit / row_weight);
  records.offsets.reserve(rows + 1);
  PieceList pieces;
  for (size_t first = 0; first < rows; first += block_rows) {
    const size_t count = std::min(block_rows, rows - first);
    pieces.Start(2 * count);
    features.Write(first, first + count, 0, pieces);
    lists.Write(first, first + count, count, pieces);
    // The rows so far tell the size of the rest, unless they are unusually large.
    const size_t row_bytes =
        first == 0 ? 0 : std::min(records.bytes.size() / first + 1, 2 * row_weight);
    EXPARSE_RETURN_IF_ERROR(
        AppendRecords(pieces, count, (rows - first - count) * row_bytes * 9 / 8, records));
  }
  return absl::OkStatus();
}

}  // namespace

RecordBatch EncodedRecords::batch() const {
  RecordBatch batch;
  batch.Reserve(size());
  for (size_t i = 0; i < size(); ++i) batch.Add((*this)[i], {bytes.data(), bytes.capacity()});
  return batch;
}

absl::StatusOr<EncodedRecords> EncodeRecords(const ColumnBatch& columns) try {
  EncodedRecords records;
  EXPARSE_RETURN_IF_ERROR(EncodeInBlocks(columns, records));
  return records;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

absl::StatusOr<std::string> EncodeExampleList(std::string_view context,
                                              const EncodedRecords& items) try {
  size_t bytes = context.empty() ? 0 : FieldBytes(context.size());
  for (size_t i = 0; i < items.size(); ++i) bytes += FieldBytes(items[i].size());
  if (bytes > kMaxRecordBytes) return RecordTooLarge("the ranking list");
  std::string list(bytes, 0);
  char* end = list.data();
  const auto add = [&](uint32_t tag, std::string_view example) {
    end += FieldBytes(example.size());
    PrependHeader(tag, example.size(), std::copy_backward(example.begin(), example.end(), end));
  };
  for (size_t i = 0; i < items.size(); ++i) add(wire::kField1, items[i]);
  if (!context.empty()) add(wire::kField2, context);
  return list;
} catch (const std::bad_alloc&) {
  return OutOfMemory();
}

}  // namespace exparse

// Encodes columns as serialized records, which is the reverse of a parse.
//
//   const std::vector<int64_t> ages = {31, 58};
//   const exparse::NamedColumn age = exparse::ColumnOf<int64_t>("age", ages);
//   auto records = exparse::EncodeRecords({.rows = 2, .features = {age}});
//   parser.Parse(plan, records->batch(), {}, result);

#ifndef EXPARSE_CORE_ENCODER_H_
#define EXPARSE_CORE_ENCODER_H_

#include <type_traits>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/buffer.h"
#include "core/columns/column.h"
#include "core/columns/elements.h"
#include "core/dtype.h"
#include "core/record_batch.h"

namespace exparse {

// Integers are stored as int64, floats as float32, and strings as bytes. A row that the column
// lacks leaves the key out. Without a dtype the column has no values, and gives features with no
// kind.
struct NamedColumn {
  std::string_view name;
  DType dtype = v1::DATA_TYPE_UNSPECIFIED;
  Column column;
};

// A column that views `values`, which are numbers or StringRefs. It has one value in each row, or
// else the rows that `row_splits` gives. Those must rise from 0 to the number of values.
template <typename T>
NamedColumn ColumnOf(std::string_view name, absl::Span<const T> values,
                     absl::Span<const int64_t> row_splits = {}) {
  NamedColumn named{
      name,
      v1::DATA_TYPE_STRING,
      {sizeof(T), {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}}};
  named.column.levels = {row_splits.empty() ? Level{values.size(), values.size()}
                                            : Level::Of(row_splits)};
  if constexpr (!std::is_same_v<T, StringRef>) {
    named.dtype = DTypeOf<T>();
  }
  return named;
}

// One record for each row. Without feature lists the records are Examples, and otherwise they are
// SequenceExamples whose context is `features`.
struct ColumnBatch {
  size_t rows = 0;
  std::vector<NamedColumn> features = {};       // Each has one level.
  std::vector<NamedColumn> feature_lists = {};  // Each has two: the steps, and their values.
};

// Records that lie end to end in one buffer, with slack after the last.
struct EncodedRecords {
  Buffer bytes;
  std::vector<int64_t> offsets = {0};  // Where each starts, and where the last ends.

  size_t size() const { return offsets.size() - 1; }
  std::string_view operator[](size_t index) const {
    return {bytes.data() + offsets[index],
            static_cast<size_t>(offsets[index + 1] - offsets[index])};
  }
  // It views the records, for a parser or a client.
  RecordBatch batch() const;
};

// The records are in the plain encoding, with their keys in sorted order, so equal columns give
// equal bytes. A value that a record cannot hold is refused, with its column as the error's
// `feature` and its row as the `record_index`.
absl::StatusOr<EncodedRecords> EncodeRecords(const ColumnBatch& columns);

// One ranking list (ExampleListWithContext), from serialized Examples.
absl::StatusOr<std::string> EncodeExampleList(std::string_view context,
                                              const EncodedRecords& items);

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODER_H_

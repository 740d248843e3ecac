#include "core/assemble/part_writer.h"

#include <algorithm>

#include "core/assemble/value_writer.h"

namespace exparse {
namespace {

using Feature = Plan::Feature;

int64_t Signed(size_t size) { return static_cast<int64_t>(size); }

// Tensors are read-only to all but the code that makes them.
template <typename T>
T* Content(const Tensor& tensor) {
  return reinterpret_cast<T*>(const_cast<char*>(tensor.content.data()));
}

template <typename Writer>
void WritePadded(const Feature& feature, const Chunk& chunk, const Part& part, Writer writer) {
  if (!feature.dense || feature.levels == 0) return writer.Copy(part.elements);

  const Splits& innermost = chunk.Level(feature, feature.levels - 1);
  const size_t row_size = part.longest[feature.levels - 1] * feature.inner_size;
  const auto write_rows = [&](size_t first, size_t end) {
    for (size_t row = first; row < end; ++row) {
      const size_t count = innermost.length(row) * feature.inner_size;
      writer.Copy(count);
      writer.Pad(row_size - count);
    }
  };
  if (feature.levels == 1) return write_rows(0, innermost.rows());
  const Splits& records = chunk.Level(feature, 0);
  for (size_t record = 0; record < records.rows(); ++record) {
    write_rows(records.start(record), records.start(record + 1));
    writer.Pad((part.longest[0] - records.length(record)) * row_size);
  }
}

void WriteValues(const Feature& feature, const Plan::Column& column, const Chunk& chunk,
                 const Part& part, const Tensor& tensor) {
  const std::string_view staged = chunk.column(feature.first_column).values.view();
  char* content = Content<char>(tensor);
  if (column.dtype != v1::DATA_TYPE_STRING) {
    WritePadded(feature, chunk, part,
                NumberWriter(staged.data(), column.width, column.fill,
                             content + part.elements_before * column.width));
    return;
  }
  int32_t* ends = const_cast<int32_t*>(tensor.string_offsets) + 1 + part.elements_before;
  WritePadded(
      feature, chunk, part,
      StringWriter(AsStrings(staged), AsStrings(column.fill), content, part.string_bytes_before,
                   part.string_bytes_before + part.string_bytes, ends));
}

void WriteIndices(const Feature& feature, const Chunk& chunk, bool single, int64_t* out) {
  const bool nested = feature.levels == 2;
  const Splits& units = chunk.Level(feature, feature.levels - 1);
  if (HasIndexPairs(feature, single)) {
    return WriteIndexPairs(units.span(), Signed(chunk.first_record()), out);
  }
  const Splits& records = chunk.Level(feature, 0);
  for (size_t row = 0; row < chunk.rows(); ++row) {
    const size_t first_unit = nested ? records.start(row) : row;
    const size_t end_unit = nested ? records.start(row + 1) : row + 1;
    for (size_t unit = first_unit; unit < end_unit; ++unit) {
      const size_t start = units.start(unit);
      for (size_t at = start, end = units.start(unit + 1); at < end; ++at) {
        if (!single) *out++ = Signed(chunk.first_record() + row);
        if (nested) *out++ = Signed(unit - first_unit);
        if (feature.column_count == 1) *out++ = Signed(at - start);
        for (size_t key = 1; key < feature.column_count; ++key) {
          *out++ = chunk.column(feature.first_column + key).values.as<int64_t>()[at];
        }
      }
    }
  }
}

void WriteDenseShape(const BatchJob& job, const Feature& feature, const Part& part, int64_t* out) {
  if (!job.options.single) *out++ = Signed(job.records.size());
  const size_t measured = feature.levels - (feature.spec->has_sparse() ? 1 : 0);
  out = std::transform(part.longest.begin(), part.longest.begin() + measured, out, Signed);
  std::copy(feature.spec->sparse().size().begin(), feature.spec->sparse().size().end(), out);
}

void WriteSplits(const Feature& feature, absl::Span<const Chunk> chunks, size_t chunk, size_t level,
                 const Tensor& tensor) {
  size_t rows_before = 0;
  int64_t total_before = 0;
  for (const Chunk& earlier : chunks.first(chunk)) {
    rows_before += earlier.Level(feature, level).rows();
    total_before += Signed(earlier.Level(feature, level).total());
  }
  const absl::Span<const int64_t> ends = chunks[chunk].Level(feature, level).span().subspan(1);
  const auto write = [&]<typename T>(T* out) {
    if (chunk == 0) out[0] = 0;
    std::transform(ends.begin(), ends.end(), out + 1 + rows_before,
                   [=](int64_t end) { return static_cast<T>(end + total_before); });
  };
  if (tensor.info->dtype == v1::DATA_TYPE_INT32) {
    write(Content<int32_t>(tensor));
  } else {
    write(Content<int64_t>(tensor));
  }
}

}  // namespace

size_t IndexRank(const Feature& feature, bool single) {
  // Index keys take the place of the innermost level.
  const size_t dims =
      feature.spec->has_sparse() ? feature.levels + feature.column_count - 2 : feature.levels;
  return dims + (single ? 0 : 1);
}

void WriteIndexPairs(absl::Span<const int64_t> splits, int64_t first_row, int64_t* out) {
  // Writing whole groups, and letting the next row overwrite the excess, spares
  // most of the mispredicted loop exits.
  constexpr size_t kGroup = 16;
  using Pair = int64_t __attribute__((vector_size(16)));
  const auto total = static_cast<size_t>(splits.back());
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    Pair pair = {first_row + Signed(row), 0};
    auto at = static_cast<size_t>(splits[row]);
    const auto end = static_cast<size_t>(splits[row + 1]);
    const auto write = [&] {
      std::memcpy(out + 2 * at++, &pair, sizeof(pair));
      pair += Pair{0, 1};
    };
    if (end + kGroup > total) {
      while (at < end) write();
      continue;
    }
    do {
#pragma GCC unroll 16
      for (size_t i = 0; i < kGroup; ++i) write();
    } while (at < end);
  }
}

void WritePart(const BatchJob& job, const Feature& feature, absl::Span<const Chunk> chunks,
               size_t chunk, const Part& part) {
  const Tensor* tensors = &job.result.tensors[feature.first_tensor];
  const Chunk& source = chunks[chunk];
  WriteValues(feature, job.plan.columns()[feature.first_column], source, part, tensors[0]);
  if (feature.spec->has_ragged()) {
    for (size_t level = 0; level < feature.levels; ++level)
      WriteSplits(feature, chunks, chunk, level, tensors[1 + level]);
  } else if (!feature.dense) {
    const bool single = job.options.single;
    if (job.options.compact_indices && HasIndexPairs(feature, single)) {
      WriteSplits(feature, chunks, chunk, 0, tensors[1]);
    } else {
      WriteIndices(
          feature, source, single,
          Content<int64_t>(tensors[1]) + part.elements_before * IndexRank(feature, single));
    }
    if (chunk == 0) WriteDenseShape(job, feature, part, Content<int64_t>(tensors[2]));
  } else if (feature.section == v1::SECTION_FEATURE_LISTS) {
    WriteLengths(source.Level(feature, 0), source.first_record(), tensors[1]);
  }
}

void WriteLengths(const Splits& splits, size_t first_row, const Tensor& tensor) {
  int64_t* out = Content<int64_t>(tensor) + first_row;
  for (size_t row = 0; row < splits.rows(); ++row) out[row] = Signed(splits.length(row));
}

}  // namespace exparse

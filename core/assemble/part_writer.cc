#include "core/assemble/part_writer.h"

#include <algorithm>

#include "core/assemble/value_writer.h"

namespace exparse {
namespace {

using Feature = Program::Feature;

// A row of up to this many values is written in one go.
constexpr size_t kShortRow = 4096;

int64_t Signed(size_t size) { return static_cast<int64_t>(size); }

template <typename Writer>
bool WritePadded(const Feature& feature, const Chunk& chunk, const Part& part, Writer writer,
                 Meter& meter) {
  if (!feature.dense || feature.levels == 0) return writer.Copy(part.elements);

  const Splits& innermost = chunk.Level(feature, feature.levels - 1);
  const size_t row_size = part.longest[feature.levels - 1] * feature.inner_size;
  const auto write_rows = [&](size_t first, size_t end) {
    for (size_t row = first; row < end; ++row) {
      const size_t count = innermost.length(row) * feature.inner_size;
      if (!meter.Spend(Meter::kStep) || !writer.Copy(count) || !writer.Pad(row_size - count))
        return false;
    }
    return true;
  };
  if (feature.levels == 1) return write_rows(0, innermost.rows());
  const Splits& records = chunk.Level(feature, 0);
  for (size_t record = 0; record < records.rows(); ++record) {
    if (!write_rows(records.start(record), records.start(record + 1)) ||
        !writer.Pad((part.longest[0] - records.length(record)) * row_size)) {
      return false;
    }
  }
  return true;
}

bool WriteValues(const Feature& feature, const Program::Column& column, const Chunk& chunk,
                 Part& part, const Destination& to, Meter& meter) {
  const std::string_view staged = chunk.column(feature.first_column).values.view();
  if (column.ids != nullptr) {
    int64_t* out = to.as<int64_t>() + part.elements_before;
    return WritePadded(feature, chunk, part,
                       IdWriter(AsStrings(staged), *column.ids, out, part.unknown_words, meter),
                       meter);
  }
  if (column.dtype != v1::DATA_TYPE_STRING) {
    char* out = to.content + part.elements_before * column.width;
    return WritePadded(feature, chunk, part, NumberWriter(staged.data(), column, out, meter),
                       meter);
  }
  const StringWriter writer(AsStrings(staged), AsStrings(column.fill), to.content,
                            part.string_bytes_before, part.string_bytes_before + part.string_bytes,
                            to.string_offsets + 1 + part.elements_before, meter);
  return WritePadded(feature, chunk, part, writer, meter);
}

bool WriteIndices(const Feature& feature, const Chunk& chunk, bool single, int64_t* out,
                  Meter& meter) {
  const bool nested = feature.levels == 2;
  const Splits& units = chunk.Level(feature, feature.levels - 1);
  if (HasIndexPairs(feature, single))
    return WriteIndexPairs(units.span(), Signed(chunk.first_record()), out, meter);
  const Splits& records = chunk.Level(feature, 0);
  const size_t row_bytes = IndexRank(feature, single) * sizeof(int64_t);
  for (size_t row = 0; row < chunk.rows(); ++row) {
    const size_t first_unit = nested ? records.start(row) : row;
    const size_t end_unit = nested ? records.start(row + 1) : row + 1;
    for (size_t unit = first_unit; unit < end_unit; ++unit) {
      const size_t start = units.start(unit);
      const auto write = [&](size_t first, size_t end) {
        for (size_t position = first; position < end; ++position) {
          if (!single) *out++ = Signed(chunk.first_record() + row);
          if (nested) *out++ = Signed(unit - first_unit);
          if (feature.column_count == 1) *out++ = Signed(position);
          for (size_t key = 1; key < feature.column_count; ++key)
            *out++ =
                chunk.column(feature.first_column + key).values.as<int64_t>()[start + position];
        }
      };
      const size_t count = units.length(unit);
      if (count <= kShortRow) write(0, count);
      if (!(count <= kShortRow ? meter.Spend(Meter::kStep + count * row_bytes)
                               : meter.InSlices(count, row_bytes, write))) {
        return false;
      }
    }
  }
  return true;
}

void WriteDenseShape(const BatchJob& job, const Feature& feature, const Part& part, int64_t* out) {
  if (!job.options.single) *out++ = Signed(job.records.size());
  const size_t measured = feature.levels - (feature.spec->has_sparse() ? 1 : 0);
  out = std::transform(part.longest.begin(), part.longest.begin() + measured, out, Signed);
  std::copy(feature.spec->sparse().size().begin(), feature.spec->sparse().size().end(), out);
}

bool WriteSplits(const Feature& feature, absl::Span<const Chunk> chunks, size_t chunk, size_t level,
                 DType dtype, const Destination& to, Meter& meter) {
  size_t rows_before = 0;
  int64_t total_before = 0;
  for (const Chunk& earlier : chunks.first(chunk)) {
    rows_before += earlier.Level(feature, level).rows();
    total_before += Signed(earlier.Level(feature, level).total());
  }
  const absl::Span<const int64_t> ends = chunks[chunk].Level(feature, level).span().subspan(1);
  const auto write = [&]<typename T>(T* out) {
    if (chunk == 0) out[0] = 0;
    return meter.InSlices(ends.size(), sizeof(T), [&](size_t first, size_t last) {
      std::transform(ends.begin() + first, ends.begin() + last, out + 1 + rows_before + first,
                     [=](int64_t end) { return static_cast<T>(end + total_before); });
    });
  };
  return dtype == v1::DATA_TYPE_INT32 ? write(to.as<int32_t>()) : write(to.as<int64_t>());
}

}  // namespace

size_t IndexRank(const Feature& feature, bool single) {
  // Index keys take the place of the innermost level.
  const size_t dims =
      feature.spec->has_sparse() ? feature.levels + feature.column_count - 2 : feature.levels;
  return dims + (single ? 0 : 1);
}

bool WriteIndexPairs(absl::Span<const int64_t> splits, int64_t first_row, int64_t* out,
                     Meter& meter) {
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
    if (end + kGroup > total || end - at > kShortRow) {
      const auto write_slice = [&](size_t first, size_t last) {
        for (size_t i = first; i < last; ++i) write();
      };
      if (!meter.InSlices(end - at, sizeof(Pair), write_slice)) return false;
      continue;
    }
    if (!meter.Spend(Meter::kStep + (end - at) * sizeof(Pair))) return false;
    do {
#pragma GCC unroll 16
      for (size_t i = 0; i < kGroup; ++i) write();
    } while (at < end);
  }
  return true;
}

bool WritePart(const BatchJob& job, const Feature& feature, absl::Span<const Chunk> chunks,
               size_t chunk, Part& part, Meter& meter) {
  const Destination* to = &job.output.tensors[feature.first_tensor];
  const Chunk& source = chunks[chunk];
  if (!WriteValues(feature, job.program.columns()[feature.first_column], source, part, to[0],
                   meter))
    return false;
  const auto write_splits = [&](size_t level) {
    const DType dtype = job.program.tensors()[feature.first_tensor + 1 + level].dtype;
    return WriteSplits(feature, chunks, chunk, level, dtype, to[1 + level], meter);
  };
  if (feature.spec->has_ragged()) {
    for (size_t level = 0; level < feature.levels; ++level) {
      if (!write_splits(level)) return false;
    }
  } else if (!feature.dense) {
    const bool single = job.options.single;
    if (chunk == 0) WriteDenseShape(job, feature, part, to[2].as<int64_t>());
    if (job.options.compact_indices && HasIndexPairs(feature, single)) return write_splits(0);
    int64_t* out = to[1].as<int64_t>() + part.elements_before * IndexRank(feature, single);
    if (!WriteIndices(feature, source, single, out, meter)) return false;
  } else if (feature.section == v1::SECTION_FEATURE_LISTS) {
    WriteLengths(source.Level(feature, 0), to[1].as<int64_t>() + source.first_record());
  }
  return meter.Spend(Meter::kStep + source.rows());
}

void WriteLengths(const Splits& splits, int64_t* out) {
  for (size_t row = 0; row < splits.rows(); ++row) out[row] = Signed(splits.length(row));
}

}  // namespace exparse

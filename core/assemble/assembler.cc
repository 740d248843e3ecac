#include "core/assemble/assembler.h"

#include <algorithm>
#include <utility>

#include "core/assemble/arena.h"

namespace exparse {
namespace {

using Feature = Program::Feature;

bool AddSizes(absl::Span<const StringRef> strings, size_t& total, Meter& meter) {
  return meter.InSlices(strings.size(), 1, [&](size_t first, size_t end) {
    size_t sum = 0;
#pragma GCC unroll 4
    for (const StringRef& string : strings.subspan(first, end - first)) sum += string.size;
    total += sum;
  });
}

bool FindLongest(const Splits& splits, size_t& longest, Meter& meter) {
  return meter.InSlices(splits.rows(), 1, [&](size_t first, size_t end) {
    const int64_t* const starts = splits.span().data();
    int64_t most = 0;
#pragma GCC unroll 4
    for (size_t row = first; row < end; ++row) most = std::max(most, starts[row + 1] - starts[row]);
    longest = std::max(longest, static_cast<size_t>(most));
  });
}

template <typename T>
bool SetSize(std::vector<T>& vector, size_t size, Allowance& allowance) {
  if (!allowance.Fit(vector, size)) return false;
  vector.resize(size);
  return true;
}

}  // namespace

bool AllocateInPlace(const BatchJob& job, Result& result, BatchOutput& output) {
  const Program& program = job.program;
  Statistics& statistics = result.statistics;
  const size_t rows = job.records.size();
  result.valid.clear();
  if (!SetSize(result.tensors, program.tensors().size(), job.allowance) ||
      !SetSize(result.dims, program.dim_count(), job.allowance) ||
      !SetSize(output.tensors, program.tensors().size(), job.allowance) ||
      !SetSize(statistics.features_per_record, rows, job.allowance) ||
      !SetSize(statistics.values_per_record, rows, job.allowance) ||
      !SetSize(result.valid, job.options.skip_bad_records ? rows : 0, job.allowance)) {
    return false;
  }
  std::fill(result.valid.begin(), result.valid.end(), 1);
  output.features_per_record = statistics.features_per_record.data();
  output.values_per_record = statistics.values_per_record.data();
  output.valid = result.valid.data();

  Arena arena(result.storage[0]);
  if (!arena.Reserve(rows * program.in_place_row_bytes(), program.outer().end_column,
                     job.allowance))
    return false;
  // In locals, since any store of bytes might change them as far as the compiler knows.
  const Feature* const features = program.features().data();
  const TensorInfo* const infos = program.tensors().data();
  Tensor* const tensors = result.tensors.data();
  Destination* const destinations = output.tensors.data();
  int64_t* const all_dims = result.dims.data();
  for (const Program::Column& column : program.columns().first(program.outer().end_column)) {
    if (!column.in_place) continue;
    const Feature& feature = features[column.feature];
    int64_t* dims = all_dims + feature.first_dim;
    dims[0] = static_cast<int64_t>(rows);
    const size_t inner_rank = feature.inner_shape.size();
    if (inner_rank > 0) std::copy_n(feature.inner_shape.data(), inner_rank, dims + 1);
    const size_t bytes = rows * column.count * column.width;
    char* content = destinations[column.tensor].content = arena.Take(bytes);
    tensors[column.tensor] = {
        infos + column.tensor, {dims, 1 + inner_rank}, {content, bytes}, nullptr};
  }
  arena.Finish();
  return true;
}

bool Assembler::Start(const BatchJob& job, absl::Span<const Chunk> chunks, Result& result) {
  job_ = &job;
  result_ = &result;
  chunks_ = chunks;
  staged_ = job.program.staged_features();
  return SetSize(parts_, staged_.size() * chunks.size(), job.allowance) &&
         job.allowance.Fit(pieces_, job.program.tensors().size());
}

bool Assembler::Measure(size_t chunk, Meter& meter) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = job_->program.features()[staged_[staged]];
    const Program::Column& column = job_->program.columns()[feature.first_column];
    const std::string_view values = chunks_[chunk].column(feature.first_column).values.view();
    Part& part = PartOf(staged, chunk) = {};
    part.elements = values.size() / column.width;
    const bool maps_again = column.ids != nullptr && !column.tallied;
    if (column.dtype == v1::DATA_TYPE_STRING && (column.ids == nullptr || maps_again) &&
        !AddSizes(AsStrings(values), part.string_bytes, meter)) {
      return false;
    }
    // No output grows with the strings that are hashed. Those that another feature has read
    // already are charged, so that the limit on memory bounds time.
    if (maps_again && !meter.allowance().Take(part.string_bytes)) return false;
    for (size_t level = 0; !feature.spec->has_ragged() && level < feature.levels; ++level) {
      if (!FindLongest(chunks_[chunk].Level(feature, level), part.longest[level], meter))
        return false;
    }
  }
  return true;
}

size_t Assembler::Size() {
  pieces_.clear();
  for (size_t staged = 0; staged < staged_.size(); ++staged) SizeFeature(staged);
  if (job_->program.kind() == RecordKind::kExampleList) {
    next_dim_ = job_->program.dim_count() - 1;
    SetShape(job_->program.tensors().size() - 1, {job_->records.size()});
  }
  total_bytes_ = 0;
  for (const Piece& piece : pieces_) {
    total_bytes_ =
        SaturatingAdd(total_bytes_, SaturatingAdd(piece.content_bytes, piece.offset_bytes));
  }
  return total_bytes_;
}

Part Assembler::PlaceParts(size_t staged) {
  const Feature& feature = job_->program.features()[staged_[staged]];
  const Program::Column& column = job_->program.columns()[feature.first_column];
  Part next;
  for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    for (size_t i = 0; i < next.longest.size(); ++i) {
      next.longest[i] = std::max(next.longest[i], PartOf(staged, chunk).longest[i]);
    }
  }
  for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
    Part& part = PartOf(staged, chunk);
    if (feature.dense && feature.levels > 0) {
      size_t padded = SaturatingMultiply(chunks_[chunk].rows(), feature.inner_size);
      for (size_t level = 0; level < feature.levels; ++level)
        padded = SaturatingMultiply(padded, next.longest[level]);
      if (column.dtype == v1::DATA_TYPE_STRING) {
        const size_t fills = (padded - part.elements) / AsStrings(column.fill).size();
        part.string_bytes =
            SaturatingAdd(part.string_bytes, SaturatingMultiply(fills, column.fill_string_bytes));
      }
      part.elements = padded;
    }
    part.longest = next.longest;
    part.elements_before =
        std::exchange(next.elements_before, SaturatingAdd(next.elements_before, part.elements));
    part.string_bytes_before = std::exchange(
        next.string_bytes_before, SaturatingAdd(next.string_bytes_before, part.string_bytes));
  }
  return next;
}

void Assembler::SizeFeature(size_t staged) {
  const Feature& feature = job_->program.features()[staged_[staged]];
  const Part end = PlaceParts(staged);
  const size_t elements = end.elements_before;
  const size_t rows = job_->records.size();
  const size_t first = feature.first_tensor;
  next_dim_ = feature.first_dim;
  if (feature.dense) {
    const std::array outer = {rows, end.longest[0], end.longest[1]};
    SetShape(first, {outer.data(), 1 + feature.levels}, feature.inner_shape);
  } else {
    SetShape(first, {elements / feature.inner_size}, feature.inner_shape);
  }
  if (job_->program.tensors()[first].dtype == v1::DATA_TYPE_STRING) {
    pieces_.back() = {first, end.string_bytes_before,
                      SaturatingMultiply(SaturatingAdd(elements, 1), sizeof(int32_t))};
  }

  if (feature.spec->has_ragged()) {
    for (size_t level = 0; level < feature.levels; ++level) {
      size_t splits = 1;
      for (const Chunk& chunk : chunks_) splits += chunk.Level(feature, level).rows();
      SetShape(first + 1 + level, {splits});
    }
  } else if (!feature.dense) {
    const size_t rank = IndexRank(feature, job_->options.single);
    if (job_->options.compact_indices && HasIndexPairs(feature, job_->options.single)) {
      SetShape(first + 1, {rows + 1});
    } else {
      SetShape(first + 1, {elements, rank});
    }
    SetShape(first + 2, {rank});
  } else if (feature.section == v1::SECTION_FEATURE_LISTS) {
    SetShape(first + 1, {rows});
  }
}

void Assembler::SetShape(size_t tensor, absl::Span<const size_t> outer,
                         absl::Span<const int64_t> inner) {
  const TensorInfo& info = job_->program.tensors()[tensor];
  int64_t* dims = &result_->dims[next_dim_];
  std::copy(inner.begin(), inner.end(), std::copy(outer.begin(), outer.end(), dims));
  const absl::Span<const int64_t> shape(dims, outer.size() + inner.size());
  next_dim_ += shape.size();
  result_->tensors[tensor] = {&info, shape, {}, nullptr};
  size_t bytes = SizeOf(info.dtype);
  for (const int64_t dim : shape) bytes = SaturatingMultiply(bytes, static_cast<size_t>(dim));
  pieces_.push_back({tensor, bytes, 0});
}

bool Assembler::Allocate(BatchOutput& output) {
  Arena arena(result_->storage[1]);
  if (pieces_.empty()) return true;
  if (!arena.Reserve(total_bytes_, 2 * pieces_.size(), job_->allowance)) return false;
  for (const Piece& piece : pieces_) {
    Tensor& tensor = result_->tensors[piece.tensor];
    Destination& to = output.tensors[piece.tensor];
    to.content = arena.Take(piece.content_bytes);
    tensor.content = {to.content, piece.content_bytes};
    if (piece.offset_bytes == 0) continue;
    to.string_offsets = reinterpret_cast<int32_t*>(arena.Take(piece.offset_bytes));
    to.string_offsets[0] = 0;
    tensor.string_offsets = to.string_offsets;
  }
  arena.Finish();
  return true;
}

bool Assembler::Write(size_t chunk, Meter& meter) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = job_->program.features()[staged_[staged]];
    if (!WritePart(*job_, feature, chunks_, chunk, PartOf(staged, chunk), meter)) return false;
  }
  if (job_->program.kind() == RecordKind::kExampleList) {
    WriteLengths(chunks_[chunk].items(),
                 job_->output.tensors.back().as<int64_t>() + chunks_[chunk].first_record());
  }
  return true;
}

void Assembler::CountUnknownWords(absl::Span<FeatureCounts> features) {
  for (size_t i = 0; i < parts_.size() && !features.empty(); ++i) {
    if (parts_[i].unknown_words > 0)
      features[staged_[i % staged_.size()]].out_of_vocabulary += parts_[i].unknown_words;
  }
}

}  // namespace exparse

#include "core/assemble/assembler.h"

#include <algorithm>
#include <utility>

#include "core/assemble/arena.h"

namespace exparse {
namespace {

using Feature = Plan::Feature;

size_t TotalSize(absl::Span<const StringRef> strings) {
  size_t total = 0;
  for (const StringRef& string : strings) total += string.size;
  return total;
}

size_t Longest(const Splits& splits) {
  size_t longest = 0;
  for (size_t row = 0, rows = splits.rows(); row < rows; ++row)
    longest = std::max(longest, splits.length(row));
  return longest;
}

}  // namespace

bool AllocateInPlaceTensors(const BatchJob& job) {
  const Plan& plan = job.plan;
  Result& result = job.result;
  const size_t rows = job.records.size();
  result.tensors.resize(plan.tensors().size());
  result.dims.resize(plan.dim_count());
  Arena arena(result.storage[0]);
  if (!arena.Reserve(rows * plan.in_place_row_bytes(), plan.outer().end_column, job.allowance))
    return false;
  // In locals, since any store of bytes might change them as far as the compiler knows.
  const Feature* const features = plan.features().data();
  const TensorInfo* const infos = plan.tensors().data();
  Tensor* const tensors = result.tensors.data();
  int64_t* const all_dims = result.dims.data();
  for (const Plan::Column& column : plan.columns().first(plan.outer().end_column)) {
    if (!column.in_place) continue;
    const Feature& feature = features[column.feature];
    int64_t* dims = all_dims + feature.first_dim;
    dims[0] = static_cast<int64_t>(rows);
    const size_t inner_rank = feature.inner_shape.size();
    if (inner_rank > 0) std::copy_n(feature.inner_shape.data(), inner_rank, dims + 1);
    const size_t bytes = rows * column.count * column.width;
    tensors[column.tensor] = {
        infos + column.tensor, {dims, 1 + inner_rank}, {arena.Take(bytes), bytes}, nullptr};
  }
  arena.Finish();
  return true;
}

void Assembler::Start(const BatchJob& job, absl::Span<const Chunk> chunks) {
  job_ = &job;
  chunks_ = chunks;
  staged_ = job.plan.staged_features();
  parts_.resize(staged_.size() * chunks.size());
}

void Assembler::Measure(size_t chunk) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = job_->plan.features()[staged_[staged]];
    const Plan::Column& column = job_->plan.columns()[feature.first_column];
    const std::string_view values = chunks_[chunk].column(feature.first_column).values.view();
    Part& part = PartOf(staged, chunk) = {};
    part.elements = values.size() / column.width;
    if (column.dtype == v1::DATA_TYPE_STRING) part.string_bytes = TotalSize(AsStrings(values));
    for (size_t level = 0; !feature.spec->has_ragged() && level < feature.levels; ++level) {
      part.longest[level] = Longest(chunks_[chunk].Level(feature, level));
    }
  }
}

size_t Assembler::Size() {
  pieces_.clear();
  for (size_t staged = 0; staged < staged_.size(); ++staged) SizeFeature(staged);
  if (job_->plan.kind() == RecordKind::kExampleList) {
    next_dim_ = job_->plan.dim_count() - 1;
    SetShape(job_->plan.tensors().size() - 1, {job_->records.size()});
  }
  total_bytes_ = 0;
  for (const Piece& piece : pieces_) {
    total_bytes_ =
        SaturatingAdd(total_bytes_, SaturatingAdd(piece.content_bytes, piece.offset_bytes));
  }
  return total_bytes_;
}

Part Assembler::PlaceParts(size_t staged) {
  const Feature& feature = job_->plan.features()[staged_[staged]];
  const Plan::Column& column = job_->plan.columns()[feature.first_column];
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
        const absl::Span<const StringRef> fill = AsStrings(column.fill);
        const size_t fills = (padded - part.elements) / fill.size();
        part.string_bytes =
            SaturatingAdd(part.string_bytes, SaturatingMultiply(fills, TotalSize(fill)));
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
  const Feature& feature = job_->plan.features()[staged_[staged]];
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
  if (job_->plan.tensors()[first].dtype == v1::DATA_TYPE_STRING) {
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
  const TensorInfo& info = job_->plan.tensors()[tensor];
  int64_t* dims = &job_->result.dims[next_dim_];
  std::copy(inner.begin(), inner.end(), std::copy(outer.begin(), outer.end(), dims));
  const absl::Span<const int64_t> shape(dims, outer.size() + inner.size());
  next_dim_ += shape.size();
  job_->result.tensors[tensor] = {&info, shape, {}, nullptr};
  size_t bytes = SizeOf(info.dtype);
  for (const int64_t dim : shape) bytes = SaturatingMultiply(bytes, static_cast<size_t>(dim));
  pieces_.push_back({tensor, bytes, 0});
}

bool Assembler::Allocate() {
  Arena arena(job_->result.storage[1]);
  if (pieces_.empty()) return true;
  if (!arena.Reserve(total_bytes_, 2 * pieces_.size(), job_->allowance)) return false;
  for (const Piece& piece : pieces_) {
    Tensor& tensor = job_->result.tensors[piece.tensor];
    tensor.content = {arena.Take(piece.content_bytes), piece.content_bytes};
    if (piece.offset_bytes == 0) continue;
    auto* offsets = reinterpret_cast<int32_t*>(arena.Take(piece.offset_bytes));
    offsets[0] = 0;
    tensor.string_offsets = offsets;
  }
  arena.Finish();
  return true;
}

void Assembler::Write(size_t chunk) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    WritePart(*job_, job_->plan.features()[staged_[staged]], chunks_, chunk, PartOf(staged, chunk));
  }
  if (job_->plan.kind() == RecordKind::kExampleList) {
    WriteLengths(chunks_[chunk].items(), chunks_[chunk].first_record(),
                 job_->result.tensors.back());
  }
}

}  // namespace exparse

#include "core/write/assembler.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/base/saturating.h"
#include "core/write/arena.h"
#include "core/write/padded_writer.h"
#include "core/write/value_writer.h"

namespace exparse {
namespace {

using Feature = Program::Feature;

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
  const size_t tensor_count = program.tensors(job.options.gives_step_counts()).size();
  result.valid.clear();
  if (!SetSize(result.tensors, tensor_count, job.allowance) ||
      !SetSize(result.dims, program.dim_count(), job.allowance) ||
      !SetSize(output.tensors, tensor_count, job.allowance) ||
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
  if (!arena.Reserve(rows * program.in_place_row_bytes(),
                     program.features().size() - program.staged_features().size(), job.allowance))
    return false;
  // These are locals, since the compiler must assume that any store of bytes changes a member.
  const Program::Input* const inputs = program.inputs().data();
  const TensorInfo* const infos = program.tensors().data();
  Tensor* const tensors = result.tensors.data();
  Destination* const destinations = output.tensors.data();
  int64_t* const all_dims = result.dims.data();
  for (const Feature& feature : program.features()) {
    if (!feature.in_place) continue;
    const size_t tensor = feature.outputs.values;
    int64_t* dims = all_dims + program.first_dim(tensor);
    dims[0] = static_cast<int64_t>(rows);
    const size_t inner_rank = feature.inner_shape.size();
    if (inner_rank > 0) std::copy_n(feature.inner_shape.data(), inner_rank, dims + 1);
    const size_t bytes = rows * feature.inner_size * inputs[feature.first_input].width;
    char* content = destinations[tensor].content = arena.Take(bytes);
    tensors[tensor] = {infos + tensor, {dims, 1 + inner_rank}, {content, bytes}, nullptr};
  }
  arena.Finish();
  return true;
}

bool Assembler::Start(const BatchJob& job, absl::Span<const Chunk> chunks, Result& result) {
  job_ = &job;
  result_ = &result;
  chunks_ = chunks;
  staged_ = job.program.written_features();
  return SetSize(parts_, staged_.size() * chunks.size(), job.allowance) &&
         job.allowance.Fit(pieces_, result.tensors.size());
}

bool Assembler::Measure(size_t chunk, Meter& meter) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = FeatureAt(staged);
    Part& part = PartsOf(staged)[chunk];
    part.column = &chunks_[chunk].columns()[staged_[staged]];
    part.first_record = chunks_[chunk].first_record();
    part.elements = part.column->size();
    part.string_bytes = 0;
    part.longest = {};
    if (IsString(feature) && !AddSizes(AsStrings(part.column->values), part.string_bytes, meter))
      return false;
    for (size_t dim = 0; feature.layout != Program::Layout::kRagged && dim < feature.levels;
         ++dim) {
      const Level& level = part.column->levels[dim];
      size_t& longest = part.longest[dim];
      const auto measure = [&](size_t first, size_t end) {
        longest = std::max(longest, level.Longest(first, end));
      };
      if (!meter.InSlices(level.count, 1, measure)) return false;
    }
  }
  return true;
}

size_t Assembler::Size() {
  pieces_.clear();
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = FeatureAt(staged);
    PlaceParts(staged);
    const auto set_shape = [&](size_t tensor, absl::Span<const size_t> outer,
                               absl::Span<const int64_t> inner) {
      AddPiece(tensor, outer, inner);
      if (tensor != feature.outputs.values || !IsString(feature)) return;
      const Part& last = PartsOf(staged).back();
      const size_t strings = SaturatingAdd(last.elements_before, last.elements);
      pieces_.back() = {tensor, SaturatingAdd(last.string_bytes_before, last.string_bytes),
                        SaturatingMultiply(SaturatingAdd(strings, 1), sizeof(int32_t))};
    };
    kLayoutWriters[static_cast<size_t>(feature.layout)]->size({*job_, feature, PartsOf(staged)},
                                                              set_shape);
  }
  if (job_->program.kind() == RecordKind::kExampleList)
    AddPiece(job_->program.list_sizes(), {job_->records.size()}, {});
  total_bytes_ = 0;
  for (const Piece& piece : pieces_)
    total_bytes_ =
        SaturatingAdd(total_bytes_, SaturatingAdd(piece.content_bytes, piece.offset_bytes));
  return total_bytes_;
}

void Assembler::PlaceParts(size_t staged) {
  const Feature& feature = FeatureAt(staged);
  std::array<size_t, 2> longest{};
  for (const Part& part : PartsOf(staged))
    longest = {std::max(longest[0], part.longest[0]), std::max(longest[1], part.longest[1])};
  if (feature.length) longest[feature.length->level] = feature.length->steps;
  size_t elements = 0;
  size_t string_bytes = 0;
  for (Part& part : PartsOf(staged)) {
    if (feature.layout == Program::Layout::kDense) {
      size_t padded = SaturatingMultiply(part.column->levels[0].rows, feature.inner_size);
      for (size_t dim = 0; dim < feature.levels; ++dim)
        padded = SaturatingMultiply(padded, longest[dim]);
      if (IsString(feature)) {
        const size_t fills = (padded - part.elements) / AsStrings(feature.fill).size();
        part.string_bytes =
            SaturatingAdd(part.string_bytes, SaturatingMultiply(fills, feature.fill_string_bytes));
      }
      part.elements = padded;
    }
    part.longest = longest;
    part.elements_before = std::exchange(elements, SaturatingAdd(elements, part.elements));
    part.string_bytes_before =
        std::exchange(string_bytes, SaturatingAdd(string_bytes, part.string_bytes));
  }
}

void Assembler::AddPiece(size_t tensor, absl::Span<const size_t> outer,
                         absl::Span<const int64_t> inner) {
  const TensorInfo& info = job_->program.tensors(/*step_counts=*/true)[tensor];
  int64_t* dims = &result_->dims[job_->program.first_dim(tensor)];
  std::copy(inner.begin(), inner.end(), std::copy(outer.begin(), outer.end(), dims));
  const absl::Span<const int64_t> shape(dims, outer.size() + inner.size());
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

bool Assembler::WriteValues(const Feature& feature, const Part& part, Meter& meter) const {
  const Destination& to = job_->output.tensors[feature.outputs.values];
  const Column& column = *part.column;
  const auto write = [&](auto writer) {
    return part.elements == column.size()
               ? writer.Copy(part.elements)
               : WritePadded(column, {part.longest.data(), feature.levels}, writer, meter);
  };
  if (!IsString(feature))
    return write(NumberWriter(column, feature.fill,
                              to.content + part.elements_before * column.width, meter));
  return write(StringWriter(AsStrings(column.values), AsStrings(feature.fill), to.content,
                            part.string_bytes_before, part.string_bytes_before + part.string_bytes,
                            to.string_offsets + 1 + part.elements_before, meter));
}

bool Assembler::Write(size_t chunk, Meter& meter) {
  for (size_t staged = 0; staged < staged_.size(); ++staged) {
    const Feature& feature = FeatureAt(staged);
    const FeatureParts all{*job_, feature, PartsOf(staged)};
    if (!WriteValues(feature, all.parts[chunk], meter) ||
        !kLayoutWriters[static_cast<size_t>(feature.layout)]->write(all, chunk, meter) ||
        !meter.Spend(Meter::kStep))
      return false;
  }
  if (job_->program.kind() == RecordKind::kExampleList)
    WriteLengths(chunks_[chunk].items(),
                 job_->output.tensors[job_->program.list_sizes()].as<int64_t>() +
                     chunks_[chunk].first_record());
  return true;
}

}  // namespace exparse

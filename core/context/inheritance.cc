#include "core/context/inheritance.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "core/base/saturating.h"
#include "core/columns/elements.h"

namespace exparse {

bool Inheritance::Start(const BatchJob& job, size_t first_record, size_t rows) {
  job_ = &job;
  is_active_ = job.is_context || job.context != nullptr;
  if (!is_active_) return true;
  first_record_ = first_record;
  rows_ = rows;
  const size_t keys = job.program.keys().size();
  const size_t features = job.is_context ? 0 : job.context->features.size();
  if (!job.allowance.Fit(overrides_, keys) || !job.allowance.Fit(copiers_, features)) return false;
  overrides_.resize(std::max(overrides_.size(), keys));
  copiers_.resize(std::max(copiers_.size(), features));
  for (size_t key = 0; key < keys; ++key) overrides_[key].Resize(0);
  return true;
}

bool Inheritance::AddOverrides(size_t key, size_t first_row, absl::Span<const uint32_t> rows) {
  if (rows.empty()) return true;
  auto* out = overrides_[key].Extend<int64_t>(rows.size(), job_->allowance);
  if (out == nullptr) return false;
  for (const uint32_t row : rows) *out++ = static_cast<int64_t>(first_row + row);
  return true;
}

size_t Inheritance::FirstMixedRecord() const {
  size_t first = SIZE_MAX;
  for (const size_t feature : job_->context->features) {
    const absl::Span<const int64_t> values = overrides(KeyOf(feature));
    for (const size_t key :
         absl::MakeSpan(job_->program.feature_infos()[feature].keys).subspan(1)) {
      const auto [one, other] = std::ranges::mismatch(values, overrides(key));
      if (one != values.end()) first = std::min(first, first_record_ + static_cast<size_t>(*one));
      if (other != overrides(key).end())
        first = std::min(first, first_record_ + static_cast<size_t>(*other));
    }
  }
  return first;
}

bool Inheritance::FindSkippedRows() {
  skipped_.Resize(0);
  skipped_rows_ = 0;
  if (!job_->options.skip_bad_records) return true;
  const uint8_t* const valid = job_->output.valid + first_record_;
  const uint8_t* const last = valid + rows_;
  for (const uint8_t *first = valid, *end = valid; (first = std::find(end, last, 0)) != last;) {
    end = std::find(first, last, 1);
    skipped_rows_ += static_cast<size_t>(end - first);
    if (!skipped_.Append(Run{static_cast<size_t>(first - valid), static_cast<size_t>(end - valid)},
                         job_->allowance))
      return false;
  }
  return true;
}

template <typename Visitor>
bool Inheritance::ForEachRun(size_t feature, Visitor visit) const {
  absl::Span<const int64_t> own = overrides(KeyOf(feature));
  absl::Span<const Run> skipped = skipped_.as<const Run>();
  for (size_t row = 0, end = 0; row < rows_; row = end) {
    const size_t next_own = own.empty() ? rows_ : static_cast<size_t>(own[0]);
    const size_t next_skipped = skipped.empty() ? rows_ : skipped[0].first;
    Rows kind = Rows::kInheriting;
    end = std::min(next_own, next_skipped);
    if (row == next_skipped) {
      kind = Rows::kSkipped;
      end = skipped[0].end;
      skipped.remove_prefix(1);
    } else if (row == next_own) {
      kind = Rows::kOverriding;
      for (; !own.empty() && std::cmp_equal(own[0], end); ++end) own.remove_prefix(1);
    }
    if (!visit(kind, row, end)) return false;
  }
  return true;
}

size_t Inheritance::LeastOutputBytes() const {
  const Program& program = job_->program;
  size_t total = 0;
  size_t longest_input = 0;
  for (const size_t index : job_->context->features) {
    const Program::Feature& feature = program.features()[index];
    if (feature.in_place) continue;
    const Column& row = job_->context->columns[index];
    size_t bytes = row.values.size();
    if (feature.owner != index) {
      // A cross has at least as many IDs as its longest input, unless another input is empty.
      longest_input = std::max(longest_input, SaturatingMultiply(bytes, Inheritors(index)));
      continue;
    }
    if (program.tensors()[feature.outputs.values].dtype == v1::DATA_TYPE_STRING) {
      bytes = row.size() * sizeof(int32_t);
      for (const StringRef& string : AsStrings(row.values)) bytes += string.size;
    }
    const bool may_be_compact = job_->options.compact_indices && feature.has_index_pairs();
    if (feature.layout == Program::Layout::kSparse && !may_be_compact && !job_->options.single)
      bytes += row.size() * feature.index_rank() * sizeof(int64_t);
    for (size_t depth = 1; feature.layout == Program::Layout::kRagged && depth < feature.levels;
         ++depth)
      bytes += row.levels[depth].rows *
               SizeOf(program.tensors()[feature.outputs.row_splits[depth]].dtype);
    total = SaturatingAdd(total, SaturatingMultiply(bytes, Inheritors(index)));
  }
  return SaturatingAdd(total, longest_input);
}

void Inheritance::AddCounts(Statistics& statistics) const {
  if (!job_->options.statistics) return;
  const SharedContext& context = *job_->context;
  for (const size_t index : context.features) {
    const size_t rows = Inheritors(index);
    statistics.features[index].missing -= rows;
    statistics.features[index].Add(context.statistics->features[index], rows);
    if (!statistics.moments.empty() && rows > 0)
      statistics.moments[index].Add(context.statistics->moments[index], rows);
  }
  uint32_t* const keys = job_->output.features_per_record + first_record_;
  uint32_t* const values = job_->output.values_per_record + first_record_;
  const auto shared_keys = static_cast<uint32_t>(context.keys[0].size() + context.keys[1].size());
  const uint32_t shared_values =
      std::accumulate(context.key_values.begin(), context.key_values.end(), uint32_t{0});
  for (size_t row = 0; row < rows_; ++row) {
    if (skipped_rows_ > 0 && job_->output.valid[first_record_ + row] == 0) continue;
    keys[row] += shared_keys;
    values[row] += shared_values;
  }
  for (size_t key = 0; key < context.has_key.size(); ++key) {
    for (const int64_t row : overrides(key)) {
      --keys[row];
      values[row] -= context.key_values[key];
    }
  }
}

bool Inheritance::FillInPlace(Meter& meter) const {
  return std::ranges::all_of(job_->context->features, [&](size_t index) {
    const Program::Feature& feature = job_->program.features()[index];
    if (!feature.in_place) return true;
    const size_t bytes = feature.inner_size * job_->program.inputs()[feature.first_input].width;
    const std::string_view shared(job_->context->output->tensors[feature.outputs.values].content,
                                  bytes);
    char* const out = job_->output.tensors[feature.outputs.values].content + first_record_ * bytes;
    return ForEachRun(index, [&](Rows kind, size_t first, size_t end) {
      return kind == Rows::kOverriding || Repeat(kind == Rows::kSkipped ? feature.fill : shared,
                                                 (end - first) * bytes, out + first * bytes, meter);
    });
  });
}

bool Inheritance::AddRows(size_t feature, Column& column, Meter& meter) {
  if (job_->context == nullptr || !Covers(KeyOf(feature))) return true;
  const SharedContext& context = *job_->context;
  const Column& shared = context.columns[feature];
  if (shared.levels[0].count == 0) return true;
  RowCopier& copier = copiers_[static_cast<size_t>(
      std::ranges::lower_bound(context.features, feature) - context.features.begin())];
  const auto append = [&](Rows kind, size_t first, size_t end) {
    return kind == Rows::kInheriting ? copier.Append(shared, 0, 1, end - first, meter)
                                     : copier.Append(column, first, end, 1, meter);
  };
  if (!copier.Start(column, job_->allowance) || !ForEachRun(feature, append)) return false;
  copier.View(column);
  return true;
}

}  // namespace exparse

#include "core/context/context_reader.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "core/decode/map_entries.h"
#include "core/write/assembler.h"

namespace exparse {

ContextReader::Outcome ContextReader::Read(const BatchJob& batch) {
  record_.Clear();
  record_.Add(batch.records.context());
  const ParseOptions options{.statistics = batch.options.statistics,
                             .max_nesting = batch.options.max_nesting};
  BatchJob job = batch.With(record_, options, output_);
  job.is_context = true;
  if (!AllocateInPlace(job, result_, output_)) return Outcome::kStopped;
  chunk_.Decode(job, 0, 1);
  if (chunk_.outcome() == Chunk::Outcome::kBadRecord)
    return chunk_.faults().refusals()[0][0].input ? Outcome::kMustJoin : Outcome::kDamaged;
  if (chunk_.outcome() != Chunk::Outcome::kDone || !chunk_.Finish()) return Outcome::kStopped;
  if (job.program.kind() == RecordKind::kExampleList && chunk_.items().children() > 0)
    return Outcome::kMustJoin;
  if (options.statistics && !(CollectKeys(job, 0) && CollectKeys(job, 1))) return Outcome::kStopped;
  return Describe(job);
}

ContextReader::Outcome ContextReader::Describe(const BatchJob& job) {
  const Program& program = job.program;
  const size_t keys = program.keys().size();
  if (!job.allowance.Fit(context_.has_key, keys) || !job.allowance.Fit(context_.key_values, keys) ||
      !job.allowance.Fit(context_.features, program.features().size()))
    return Outcome::kStopped;
  context_.has_key.resize(keys);
  context_.key_values.assign(keys, 0);
  context_.features.clear();
  for (size_t key = 0; key < keys; ++key)
    context_.has_key[key] = chunk_.inheritance().overrides(key).empty() ? 0 : 1;
  for (size_t index = 0; index < program.features().size(); ++index) {
    const std::vector<size_t>& own = program.feature_infos()[index].keys;
    const auto found =
        std::ranges::count_if(own, [&](size_t key) { return context_.has_key[key] != 0; });
    if (found == 0) continue;
    if (found != std::ssize(own)) return Outcome::kMustJoin;
    context_.features.push_back(index);
    for (size_t i = 0, input = program.features()[index].first_input; i < own.size();
         ++i, ++input) {
      if (program.inputs()[input].tallied)
        context_.key_values[own[i]] = static_cast<uint32_t>(chunk_.ValuesOf(input));
    }
  }
  context_.columns = chunk_.columns();
  context_.output = &output_;
  context_.statistics = &chunk_.statistics();
  return Outcome::kDone;
}

bool ContextReader::CollectKeys(const BatchJob& job, size_t map) {
  Buffer& keys = keys_[map];
  Meter& meter = chunk_.meter();
  keys.Resize(0);
  bool fits = true;
  if (map == 0 || job.program.kind() == RecordKind::kSequenceExample) {
    ForEachEntryOf(record_[0].bytes, job.program.kind(),
                   map == 0 ? v1::SECTION_FEATURES : v1::SECTION_FEATURE_LISTS, std::nullopt,
                   {wire::kMaxNesting, &meter}, [&](const wire::Entry& entry) {
                     fits = fits && keys.Append(entry.key, job.allowance);
                   });
  }
  const absl::Span<const std::string_view> all = keys.as<std::string_view>();
  fits = fits && context_.keys[map].Reset(all.data(), meter);
  for (size_t i = 0; fits && i < all.size(); ++i) fits = context_.keys[map].Insert(i, meter);
  return fits;
}

}  // namespace exparse

#include "io/selection.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/thread_pool.h"
#include "io/random.h"

namespace exparse {
namespace {

std::vector<size_t> FileOrder(size_t count, const EpochOptions& options) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const RandomSequence random = RandomSequence(options.seed).Branch(options.epoch);
  for (size_t i = 0; options.shuffle_buffer > 0 && i < count; ++i)
    std::swap(order[i], order[i + random.Below(count - i, i)]);
  return order;
}

// Each shard is a run of the epoch's records.
Selection SelectEvenly(const std::vector<size_t>& order, const EpochOptions& options) {
  const uint64_t total =
      std::accumulate(options.record_counts.begin(), options.record_counts.end(), uint64_t{0});
  const uint64_t least = total / options.shard_count;
  const bool one_more_makes_a_batch =
      (options.drop_remainder ? least + 1 : least) % options.batch_size == 0;
  const uint64_t longer_shards = one_more_makes_a_batch ? 0 : total % options.shard_count;
  const auto start_of = [&](uint64_t shard) {
    return shard * least + std::min(shard, longer_shards);
  };
  const uint64_t first = start_of(options.shard_index);
  const uint64_t end = start_of(options.shard_index + 1);

  Selection selection;
  uint64_t file_start = 0;
  for (const size_t file : order) {
    const uint64_t file_end = file_start + options.record_counts[file];
    if (std::max(file_start, first) < std::min(file_end, end)) {
      if (selection.files.empty()) selection = {{}, first - file_start, 1, end - file_start};
      selection.files.push_back(file);
      selection.counts.push_back(options.record_counts[file]);
    }
    file_start = file_end;
  }
  return selection;
}

// True if it has records for that many shards, and enough bytes that it matters who reads it.
bool IsWorthSplitting(RecordReader& reader, size_t shards) {
  constexpr uint64_t kLeastBytes = uint64_t{1} << 20;
  while (const std::unique_ptr<RecordBlock> block = reader.Next()) {
    const size_t last = block->records.size() - 1;
    if (block->first_number + last >= shards && block->OffsetOf(last) >= kLeastBytes) return true;
  }
  return false;
}

}  // namespace

std::optional<ReadError> Select(absl::Span<const Source> sources, const EpochOptions& options,
                                const ReadOptions& reading, Selection& selection) {
  const std::vector<size_t> order = FileOrder(sources.size(), options);
  const size_t files = order.size();
  const size_t index = options.shard_index;
  const size_t shards = options.shard_count;
  selection = {};
  if (!options.record_counts.empty()) {
    selection = SelectEvenly(order, options);
    return std::nullopt;
  }
  if (files >= shards) {
    for (size_t i = index; i < files; i += shards) selection.files.push_back(order[i]);
    return std::nullopt;
  }
  // All shards share all files, unless each file is sure to have records for a few shards alone.
  selection = {order, index, shards};
  if (files <= 1 || !std::ranges::all_of(sources, &Source::can_reread)) return std::nullopt;
  for (const Source& source : sources) {
    RecordReader reader(source, reading);
    if (IsWorthSplitting(reader, shards / files + 1)) continue;
    return reader.error() && reader.error()->cause == ReadError::Cause::kUnreadable ? reader.error()
                                                                                    : std::nullopt;
  }
  const size_t file = index % files;
  selection = {{order[file]}, index / files, shards / files + (file < shards % files ? 1 : 0)};
  return std::nullopt;
}

std::optional<ReadError> CountRecords(absl::Span<const Source> sources, const ReadOptions& reading,
                                      size_t threads, std::vector<uint64_t>& counts) {
  counts.assign(sources.size(), 0);
  std::vector<std::optional<ReadError>> errors(sources.size());
  ThreadPool(threads).Run(sources.size(), threads, [&](size_t i) {
    RecordReader reader(sources[i], reading);
    while (const std::unique_ptr<RecordBlock> block = reader.Next())
      counts[i] += block->records.size();
    errors[i] = reader.error();
  });
  const auto first = std::ranges::find_if(errors, &std::optional<ReadError>::has_value);
  return first == errors.end() ? std::nullopt : *first;
}

}  // namespace exparse

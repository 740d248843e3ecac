#include "io/selection.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/thread_pool.h"
#include "io/prefetcher.h"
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

// One shard's part of the sources, before it is divided into streams.
struct Part {
  std::vector<size_t> files;
  uint64_t first = 0;
  uint64_t stride = 1;
  uint64_t left_in_last = 0;  // The records at the end of the last file that are another shard's.
  // The last shard checks the counts of the files that no shard would read to their ends.
  bool checks_last = false;
  std::vector<size_t> left_out = {};
};

// Each shard is a run of the epoch's records.
Part EvenPart(absl::Span<const Source> sources, const std::vector<size_t>& order,
              const EpochOptions& options) {
  uint64_t total = 0;
  for (const Source& source : sources) total += source.SelectedRecords();
  const uint64_t least = total / options.shard_count;
  const bool one_more_makes_a_batch =
      (options.drop_remainder ? least + 1 : least) % options.batch_size == 0;
  const uint64_t longer_shards = one_more_makes_a_batch ? 0 : total % options.shard_count;
  const auto start_of = [&](uint64_t shard) {
    return shard * least + std::min(shard, longer_shards);
  };
  const uint64_t first = start_of(options.shard_index);
  const uint64_t end = start_of(options.shard_index + 1);

  Part part;
  part.checks_last = options.shard_index + 1 == options.shard_count;
  uint64_t file_start = 0;
  for (const size_t file : order) {
    const uint64_t file_end = file_start + sources[file].SelectedRecords();
    if (std::max(file_start, first) < std::min(file_end, end)) {
      if (part.files.empty()) part.first = first - file_start;
      part.files.push_back(file);
      part.left_in_last = file_end - std::min(file_end, end);
    } else if (part.checks_last && file_start >= end && file_end > file_start) {
      part.left_out.push_back(file);
    }
    file_start = file_end;
  }
  return part;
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

std::optional<ReadError> ChoosePart(absl::Span<const Source> sources, const EpochOptions& options,
                                    const ReadOptions& reading, Part& part) {
  const std::vector<size_t> order = FileOrder(sources.size(), options);
  const size_t files = order.size();
  const size_t index = options.shard_index;
  const size_t shards = options.shard_count;
  if (options.even_shards) {
    part = EvenPart(sources, order, options);
    for (const size_t file : part.left_out) {
      RecordReader reader(sources[file], reading);
      while (reader.Next() != nullptr) continue;
      if (reader.error()) return reader.error();
    }
    return std::nullopt;
  }
  if (files >= shards) {
    for (size_t i = index; i < files; i += shards) part.files.push_back(order[i]);
    return std::nullopt;
  }
  // All shards share all files, unless each file is sure to have records for a few shards alone.
  part = {order, index, shards};
  if (files <= 1 || !std::ranges::all_of(sources, &Source::can_reread)) return std::nullopt;
  for (const Source& source : sources) {
    RecordReader reader(source, reading);
    if (IsWorthSplitting(reader, source.skip + shards / files + 1)) continue;
    return reader.error() && reader.error()->cause == ReadError::Cause::kUnreadable ? reader.error()
                                                                                    : std::nullopt;
  }
  const size_t file = index % files;
  part = {{order[file]}, index / files, shards / files + (file < shards % files ? 1 : 0)};
  return std::nullopt;
}

// A stream's weight lets all streams end together. It must not depend on whether the caller happens
// to know the counts, or a saved position would.
uint64_t WeightOf(const Source& file, bool by_count, bool by_size) {
  return by_count ? file.SelectedRecords() : (by_size ? file.size.value_or(0) : 1);
}

// Files that are neighbours in the list often hold alike records, as those of one class or one day
// do. So each stream gets a run of the list, and reads that in the epoch's order. `indices` are the
// places of the selection's files in the list.
void DivideIntoStreams(const std::vector<size_t>& indices, size_t count, bool is_even,
                       Selection& selection) {
  std::vector<Source> files = std::exchange(selection.files, {});
  const bool by_count = is_even || std::ranges::any_of(files, [](const Source& file) {
                          return file.records && file.SelectedRecords() < file.records;
                        });
  const bool by_size =
      std::ranges::all_of(files, [](const Source& file) { return file.size.has_value(); });
  std::vector<size_t> listed(files.size());
  std::iota(listed.begin(), listed.end(), 0);
  std::ranges::sort(listed, {}, [&](size_t i) { return indices[i]; });
  selection.streams.clear();
  for (size_t stream = 0, first = 0; stream < count; ++stream) {
    const size_t end = (stream + 1) * files.size() / count;
    const absl::Span<size_t> own = absl::MakeSpan(listed).subspan(first, end - first);
    std::ranges::sort(own);
    uint64_t weight = 0;
    for (const size_t i : own)
      weight += WeightOf(selection.files.emplace_back(std::move(files[i])), by_count, by_size);
    selection.streams.push_back({end, weight});
    first = end;
  }
}

}  // namespace

uint64_t Selection::CountRecords() const {
  uint64_t all = 0;
  for (const Source& file : files) all += file.SelectedRecords();
  all = std::min(all, end);
  return all > first ? (all - first - 1) / stride + 1 : 0;
}

std::optional<ReadError> Select(absl::Span<const Source> sources, const EpochOptions& options,
                                const ReadOptions& reading, Selection& selection) {
  Part part;
  if (std::optional<ReadError> error = ChoosePart(sources, options, reading, part)) return error;
  std::vector<Source> files;
  files.reserve(part.files.size());
  for (const size_t file : part.files) files.push_back(sources[file]);
  if (part.left_in_last > 0) {
    Source& last = files.back();
    last.head.checks_rest = part.checks_last && last.head.records == UINT64_MAX;
    last.head.records = last.skip + last.SelectedRecords() - part.left_in_last;
  }
  const size_t streams =
      options.shuffle_buffer == 0 ? 1 : std::min(options.interleave, files.size());
  // Among interleaved records, a number would not tell where the first file's share starts.
  if (options.even_shards && streams > 1) files[0].skip += std::exchange(part.first, 0);
  selection = Selection::All(std::move(files));
  selection.first = part.first;
  selection.stride = part.stride;
  if (streams > 1) DivideIntoStreams(part.files, streams, options.even_shards, selection);
  return std::nullopt;
}

std::optional<ReadError> CountRecords(absl::Span<const Source> sources, const ReadOptions& reading,
                                      size_t threads, std::vector<uint64_t>& counts) {
  counts.assign(sources.size(), 0);
  std::vector<std::optional<ReadError>> errors(sources.size());
  Selection all = Selection::All({sources.begin(), sources.end()});
  FetchAhead(all, {});
  ThreadPool(threads).Run(sources.size(), threads, [&](size_t i) {
    RecordReader reader(all.files[i], reading);
    while (const std::unique_ptr<RecordBlock> block = reader.Next())
      counts[i] += block->records.size();
    errors[i] = reader.error();
  });
  const auto first = std::ranges::find_if(errors, &std::optional<ReadError>::has_value);
  return first == errors.end() ? std::nullopt : *first;
}

}  // namespace exparse

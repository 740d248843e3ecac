#include "io/interleaver.h"

#include <algorithm>
#include <utility>

#include "io/random.h"

namespace exparse {

std::vector<Cursor> CursorsOf(const Selection& selection, const Position& start) {
  const bool is_start = start.cursors.empty();
  if (is_start ? start.preceding > 0 : start.cursors.size() != selection.streams.size()) return {};
  std::vector<Cursor> cursors;
  for (size_t i = 0; i < selection.streams.size(); ++i) {
    const size_t first = selection.FirstFileOf(i);
    const uint64_t file =
        cursors.emplace_back(is_start ? Cursor{{first}} : start.cursors[i]).at.file;
    if (file < first || file > selection.streams[i].end) return {};
  }
  return cursors;
}

Interleaver::Interleaver(const Selection& selection, const std::vector<Cursor>& cursors,
                         uint64_t taken)
    : taken_(taken) {
  for (size_t i = 0; i < cursors.size(); ++i)
    streams_.push_back({selection.streams[i], cursors[i]});
  Schedule();
}

void Interleaver::Add(std::shared_ptr<const RecordBlock> block) {
  Stream& stream = streams_[wanted()];
  const Cursor& cursor = stream.cursor;
  // A resumed stream reads the record again that its cursor is after.
  stream.next = cursor.is_after && block->first_number == cursor.at.number ? 1 : 0;
  stream.block = std::move(block);
}

void Interleaver::EndFile() {
  Stream& stream = streams_[wanted()];
  stream.block.reset();
  stream.cursor = {{stream.cursor.at.file + 1}};
  if (stream.cursor.at.file == stream.files.end) Schedule();
}

std::vector<Cursor> Interleaver::CursorsBeforeLast() const {
  std::vector<Cursor> cursors;
  cursors.reserve(streams_.size());
  for (const Stream& stream : streams_) cursors.push_back(stream.cursor);
  cursors[last_].is_after = false;
  return cursors;
}

// Each stream's turns are spread evenly over the schedule. The arithmetic is on integers, so that
// it is the same on every platform.
void Interleaver::Schedule() {
  constexpr uint64_t kTurnsPerStream = 32;
  constexpr uint64_t kScale = uint64_t{1} << 40;
  using Wide = __uint128_t;
  std::vector<uint32_t> open;
  Wide total = 0;
  for (uint32_t i = 0; i < streams_.size(); ++i) {
    if (streams_[i].cursor.at.file == streams_[i].files.end) continue;
    open.push_back(i);
    total += streams_[i].files.weight;
  }
  std::vector<std::pair<uint64_t, uint32_t>> turns;  // When each comes, and whose it is.
  for (const uint32_t i : open) {
    const Wide share = Wide{streams_[i].files.weight} * kTurnsPerStream * open.size();
    const uint64_t count =
        std::max<uint64_t>(total == 0 ? 0 : static_cast<uint64_t>((share + total / 2) / total), 1);
    for (uint64_t turn = 0; turn < count; ++turn)
      turns.emplace_back((2 * turn + 1) * kScale / count, i);
  }
  std::ranges::sort(turns);
  schedule_.clear();
  for (const auto& [when, stream] : turns) schedule_.push_back(stream);
  // Shards that take every few records would each get one stream's from a strict rotation.
  const RandomSequence random(schedule_.size());
  for (size_t first = 0; first < schedule_.size(); first += open.size()) {
    const size_t count = std::min(open.size(), schedule_.size() - first);
    for (size_t i = 0; i < count; ++i)
      std::swap(schedule_[first + i], schedule_[first + i + random.Below(count - i, first + i)]);
  }
  turn_ = schedule_.empty() ? 0 : taken_ % schedule_.size();
}

}  // namespace exparse

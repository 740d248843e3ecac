#include "core/scan/record_scanner.h"

#include <algorithm>
#include <utility>

#include <optional>
#include "core/context/shared_context.h"
#include "core/decode/plain_scalar.h"

namespace exparse {
namespace {

// If `message` is one field with this tag and a length of up to two bytes, as nearly every Example
// is, returns the size of its header. Otherwise 0. It spares setting up a reader for each record.
size_t OnlyFieldHeader(std::string_view message, uint32_t tag) {
  if (message.size() < 3 || wire::Byte(message.data()) != tag) return 0;
  const size_t low = wire::Byte(message.data() + 1);
  const size_t high = wire::Byte(message.data() + 2);
  if (low < 0x80) return 2 + low == message.size() ? 2 : 0;
  return high < 0x80 && 3 + (low & 0x7F) + (high << 7) == message.size() ? 3 : 0;
}

// Calls visit(map, the bounds inside it) for each map, until one returns damage.
template <typename Visitor>
[[gnu::always_inline]] inline wire::Damage ForEachMap(std::string_view message,
                                                      RecordScanner::MapPath path,
                                                      wire::Bounds bounds, Visitor visit) {
  if (path.outer_tag == 0)
    return wire::ForEach(message, path.tag, bounds,
                         [&](std::string_view map) { return visit(map, bounds.Inner()); });
  return wire::ForEach(message, path.outer_tag, bounds, [&](std::string_view inner) {
    return wire::ForEach(inner, path.tag, bounds.Inner(),
                         [&](std::string_view map) { return visit(map, bounds.Inner(2)); });
  });
}

// The message's map, or an empty one if it has none. Nothing if it has several, or is damaged.
[[gnu::always_inline]] inline std::optional<std::string_view> OnlyMap(std::string_view message,
                                                                      RecordScanner::MapPath path,
                                                                      wire::Bounds bounds) {
  if (const size_t header = path.outer_tag == 0 ? OnlyFieldHeader(message, path.tag) : 0;
      header != 0)
    return message.substr(header);
  std::string_view only = message.substr(0, 0);
  size_t maps = 0;
  const wire::Damage stopped =
      ForEachMap(message, path, bounds, [&](std::string_view map, wire::Bounds) {
        only = map;
        return wire::Damage{++maps > 1 ? wire::kStopped : nullptr};
      });
  return stopped ? std::nullopt : std::optional(only);
}

// How far a kernel may scan from `p` in one go.
const char* LimitOf(const char* p, const char* end, const char* slack_end) {
  return p + std::clamp<ptrdiff_t>(std::min(end, slack_end) - p, 0, Meter::kSlice);
}

}  // namespace

inline const char* RecordScanner::ScanPlain(const char* p, const char* limit) {
  const Kernels* kernels = job_->kernels;
  if (kernels == nullptr || p == limit) return p;
  const KeyTable& keys = scan_.table->scope().keys;
  ScanMode mode = scan_.counts.mixed() ? ScanMode::kMixedLengths : ScanMode::kUsual;
  if (scan_.counter != nullptr) mode = ScanMode::kCountingKeys;
  return kernels->scan[keys.needs_two_windows() ? 1 : 0][static_cast<size_t>(mode)](scan_, p,
                                                                                    limit);
}

inline wire::Damage RecordScanner::ScanMap(std::string_view map, wire::Bounds bounds) {
  const char* const end = map.data() + map.size();
  const char* const limit = LimitOf(map.data(), end, slack_end_);
  if (scan_.counter != nullptr &&
      !counter_.Reserve(static_cast<size_t>(limit - map.data()), job_->allowance))
    return {wire::kStopped};
  const char* p = ScanPlain(map.data(), limit);
  return p == end ? wire::Damage() : ScanRest(p, end, bounds);
}

void RecordScanner::Scan(CellTable& table, std::string_view message, MapPath path,
                         wire::Bounds bounds, size_t record) {
  if (!table.AddRow(job_->allowance)) return faults_->AddDamage(record, {wire::kStopped});
  if (message.empty()) return;
  const auto [bytes, has_slack] = job_->records[record];
  slack_end_ = bytes.data() + bytes.size() - (has_slack ? 0 : std::min(bytes.size(), kSlack));
  scan_.table = &table;
  const uint64_t entries_before = scan_.counts.all;
  size_t keys = 0;
  wire::Damage damage;
  const KeySet* shared =
      ABSL_PREDICT_TRUE(job_->context == nullptr) ? nullptr : SharedKeys(table.scope());
  if (const std::optional<std::string_view> map = OnlyMap(message, path, bounds);
      map && shared == nullptr) {
    damage = ScanMap(*map, bounds.Inner(path.outer_tag == 0 ? 1 : 2));
    keys = scan_.counts.all - entries_before;
  } else {
    damage = ScanSeveralMaps(message, path, bounds, shared, keys);
  }
  if (damage) return faults_->AddDamage(record, damage);
  job_->output.features_per_record[record] += static_cast<uint32_t>(keys);
}

const KeySet* RecordScanner::SharedKeys(const Program::Scope& scope) const {
  const KeySet& keys = job_->context->keys[&scope == &job_->program.outer() ? 0 : 1];
  return job_->options.statistics && keys.size() > 0 ? &keys : nullptr;
}

wire::Damage RecordScanner::ScanSeveralMaps(std::string_view message, MapPath path,
                                            wire::Bounds bounds, const KeySet* shared,
                                            size_t& keys) {
  // Concatenation may have repeated keys, which count once.
  const bool counting = job_->options.statistics;
  if (counting && !counter_.Start(scan_.table->scope().keys.size(), job_->allowance))
    return {wire::kStopped};
  scan_.counter = counting ? &counter_ : nullptr;
  const uint64_t entries_before = scan_.counts.all;
  size_t maps = 0;
  const wire::Damage damage =
      ForEachMap(message, path, bounds, [&](std::string_view map, wire::Bounds inside) {
        return ++maps > 1 && !inside.meter->Spend(map.size()) ? wire::Damage{wire::kStopped}
                                                              : ScanMap(map, inside);
      });
  scan_.counter = nullptr;
  keys = scan_.counts.all - entries_before;
  return !damage && counting && !counter_.Finish(shared, keys, *bounds.meter)
             ? wire::Damage{wire::kStopped}
             : damage;
}

// The kernel has stopped at `p`: at an entry that is not plain, or at the end of a slice or of the
// slack.
wire::Damage RecordScanner::ScanRest(const char* p, const char* end, wire::Bounds bounds) {
  const char* slack_end = slack_end_;
  while (p != end) {
    if (scan_.counter != nullptr &&
        !counter_.Reserve(std::min(static_cast<size_t>(end - p), 2 * Meter::kSlice),
                          job_->allowance))
      return {wire::kStopped};
    wire::Reader fields({p, static_cast<size_t>(end - p)}, bounds);
    if (!fields.Next()) return fields.damage();
    const char* const next = fields.position();
    if (fields.tag() != wire::kField1 ||
        (next > slack_end && AddWithoutSlack(fields.bytes(), bounds.Inner()))) {
      p = next;
    } else if (next > slack_end) {
      const std::string_view tail(p, static_cast<size_t>(end - p));
      p = tails_->Copy(tail, *bounds.meter);
      if (p == nullptr) return {wire::kStopped};
      slack_end = end = p + tail.size();
    } else if (ScanPlain(std::exchange(p, next), next) != next) {
      if (const wire::Damage damage = AddEntry(fields.bytes(), bounds.Inner())) return damage;
    }
    const char* const start = std::exchange(p, ScanPlain(p, LimitOf(p, end, slack_end)));
    if (!bounds.meter->Spend(static_cast<size_t>(p - start))) return {wire::kStopped};
  }
  return {};
}

wire::Damage RecordScanner::AddEntry(std::string_view bytes, wire::Bounds bounds) {
  wire::Entry entry;
  if (const wire::Damage damage = wire::ReadEntry(bytes, bounds, entry)) return damage;
  const KeyTable& keys = scan_.table->scope().keys;
  const size_t slot = keys.Find(entry.key);
  if (slot < keys.size()) scan_.table->Put(slot, Cell::Of(bytes, entry));
  if (scan_.counter != nullptr)
    slot < keys.size() ? counter_.AddRequested(slot) : counter_.AddOther(entry.key);
  ++scan_.counts.all;
  ++scan_.counts.general;
  scan_.counts.unrequested += slot < keys.size() ? 0 : 1;
  return {};
}

// Takes a long entry in place if nothing will read past its end. That is so of a value that no
// feature wants, of a run of floats and of a scalar's string, which are what is dear to copy.
bool RecordScanner::AddWithoutSlack(std::string_view bytes, wire::Bounds bounds) {
  constexpr size_t kLongBytes = 2 * kSlack;
  wire::Entry entry;
  if (bytes.size() < kLongBytes || job_->kernels == nullptr || scan_.counter != nullptr ||
      wire::ReadEntry(bytes, bounds, entry))
    return false;
  const Program::Scope& scope = scan_.table->scope();
  if (const size_t slot = scope.keys.Find(entry.key); slot < scope.keys.size()) {
    const Cell cell = Cell::Of(bytes, entry);
    const bool is_string = scope.scalars[slot].kind == ListKind::kBytes;
    const auto run = ReadOnlyRun(cell, is_string ? ListKind::kBytes : ListKind::kFloat);
    if (!run || run->size() < kSlack) return false;
    scan_.table->Put(slot, cell);
  } else {
    ++scan_.counts.unrequested;
  }
  ++scan_.counts.all;
  ++scan_.counts.long_entries;
  return true;
}

}  // namespace exparse

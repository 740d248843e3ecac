#include "core/decode/record_scanner.h"

#include <algorithm>
#include <array>

namespace exparse {
namespace {

// The C library copies with the CPU's widest stores, where a loop here would make two for each
// cell.
void Clear(Cell* cells, size_t count) {
  static constexpr std::array<Cell, 64> kAbsent{};
  for (size_t done = 0; done < count; done += kAbsent.size())
    std::copy_n(kAbsent.data(), std::min(count - done, kAbsent.size()), cells + done);
}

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
  if (path.outer_tag == 0) {
    if (const size_t header = OnlyFieldHeader(message, path.tag); header != 0)
      return visit(message.substr(header), bounds.Inner());
    return wire::ForEach(message, path.tag, bounds,
                         [&](std::string_view map) { return visit(map, bounds.Inner()); });
  }
  return wire::ForEach(message, path.outer_tag, bounds, [&](std::string_view inner) {
    return wire::ForEach(inner, path.tag, bounds.Inner(),
                         [&](std::string_view map) { return visit(map, bounds.Inner(2)); });
  });
}

}  // namespace

size_t RowsPerTable(const Program& program, const Program::Scope& scope) {
  constexpr size_t kUsualCells = 4096;
  // With many keys, the cost of starting each column matters more, up to a larger table.
  constexpr size_t kWorthwhileRows = 32;
  constexpr size_t kMostCells = 16384;
  const size_t row_size = scope.keys.size() + 1;
  const size_t cells = std::clamp(kWorthwhileRows * row_size, kUsualCells, kMostCells);
  // Columns may share keys, and each can have a fault in every row.
  const size_t rows = std::min(cells / row_size, kMostCells / program.columns().size());
  return std::clamp<size_t>(rows, 1, kMaxUnits);
}

void RecordScanner::Scan(const MapScanner& scanner, std::string_view message, MapPath path,
                         wire::Bounds bounds, size_t record, Cell* row) {
  Clear(row, scanner.row_size());
  const uint64_t entries_before = entries_.all;
  size_t maps = 0;
  wire::Damage damage =
      ForEachMap(message, path, bounds, [&](std::string_view map, wire::Bounds inside) {
        if (++maps > 1 && !inside.meter->Spend(map.size())) return wire::Damage{wire::kStopped};
        return scanner.Scan(map, inside, row, entries_);
      });
  size_t keys = entries_.all - entries_before;
  if (!damage && maps > 1 && keys > 1 && job_->options.statistics) {
    damage = CountDistinctKeys(message, path, bounds);
    keys = distinct_.size();
  }
  if (damage) return faults_->AddDamage(record, damage);
  job_->output.features_per_record[record] += static_cast<uint32_t>(keys);
}

wire::Damage RecordScanner::CountDistinctKeys(std::string_view message, MapPath path,
                                              wire::Bounds bounds) {
  if (!distinct_.Reset(message, *bounds.meter)) return {wire::kStopped};
  return ForEachMap(message, path, bounds, [&](std::string_view map, wire::Bounds inside) {
    return wire::ForEach(map, wire::kField1, inside, [&](std::string_view bytes) {
      wire::Entry entry;
      const wire::Damage damage = wire::ReadEntry(bytes, inside.Inner(), entry);
      return damage || distinct_.Insert(entry.key, *inside.meter) ? damage
                                                                  : wire::Damage{wire::kStopped};
    });
  });
}

}  // namespace exparse

#include "core/steps/cross.h"

#include <algorithm>
#include <utility>

#include "core/base/saturating.h"
#include "core/decode/wire.h"

namespace exparse {
namespace {

// TensorFlow's default hash_key.
constexpr uint64_t kSeed = 0xDECAFCAFFE;

// The same function as TensorFlow's FingerprintCat64, which is a round of MurmurHash64A.
uint64_t Combine(uint64_t hash, int64_t value) {
  constexpr uint64_t kMultiplier = 0xC6A4A7935BD1E995;
  const auto mix = [](uint64_t bits) { return bits ^ bits >> 47; };
  hash ^= kMultiplier ^ mix(static_cast<uint64_t>(value) * kMultiplier) * kMultiplier;
  return mix(mix(hash * kMultiplier) * kMultiplier);
}

int64_t ValueAt(const Cross::Input& input, absl::Span<const int64_t> values, size_t position) {
  return position < values.size()
             ? values[position]
             : wire::Load<int64_t>(&input.fill[position * sizeof(int64_t) % input.fill.size()]);
}

}  // namespace

size_t Cross::CountOfFills() const {
  size_t count = 1;
  for (const Input& input : inputs) count = SaturatingMultiply(count, input.least_values);
  return count;
}

int64_t Cross::OfFills() const {
  uint64_t hash = kSeed;
  for (const Input& input : inputs) hash = Combine(hash, ValueAt(input, {}, 0));
  return static_cast<int64_t>(buckets.RemainderOf(hash));
}

template <typename StartRecord, typename Visitor>
bool CrossBuilder::ForEachUnit(StartRecord start_record, Visitor visit) const {
  struct Place {
    RowCursor records;
    RowCursor units;
    RowCursor::Children own = {};  // The present record's units.
  };
  absl::InlinedVector<Place, 4> places;
  for (const Column* column : columns_)
    places.push_back({RowCursor(column->levels.front()), RowCursor(column->levels.back())});
  const bool nested = columns_[0]->levels.size() > 1;
  Unit unit(columns_.size());
  for (size_t row = 0, unit_row = 0; row < columns_[0]->levels[0].rows; ++row) {
    size_t units = 0;
    bool has_all = true;
    for (Place& place : places) {
      place.own = nested ? place.records.Take(row) : RowCursor::Children{row, 1, true};
      units = std::max(units, place.own.size);
      has_all &= place.own.is_present;
    }
    const bool is_listed = nested && (units > 0 || has_all);
    if (!meter_.Spend(Meter::kStep) || (is_listed && !start_record(row, units))) return false;
    for (size_t step = 0; step < units; ++step, ++unit_row) {
      has_all = true;
      for (size_t i = 0; i < places.size(); ++i) {
        const auto [first, count, is_present] =
            step < places[i].own.size ? places[i].units.Take(places[i].own.start + step)
                                      : RowCursor::Children();
        const Column& column = *columns_[i];
        unit[i] = {reinterpret_cast<const int64_t*>(column.values.data()) + first * column.block,
                   count * column.block};
        has_all &= is_present;
      }
      if (!meter_.Spend(places.size())) return false;
      if ((has_all || !cross_.needs_all_inputs) && !visit(unit_row, unit)) return false;
    }
  }
  return true;
}

size_t CrossBuilder::CountOf(const Unit& unit) const {
  size_t count = 1;
  for (size_t i = 0; i < unit.size(); ++i)
    count = SaturatingMultiply(count, std::max(unit[i].size(), cross_.inputs[i].least_values));
  return count;
}

bool CrossBuilder::Measure(size_t& count) {
  storage_.Clear();
  LevelBuilder& records = storage_.levels[0];
  LevelBuilder& units = storage_.levels[1];
  Allowance& allowance = meter_.allowance();
  if (cross_.is_scalar && !cross_.needs_all_inputs && columns_[0]->levels.size() == 1) {
    count = columns_[0]->levels[0].rows;
    return true;
  }
  // Units that give no IDs are charged too, so that the limit on memory bounds time.
  size_t most_units = 0;
  for (const Column* column : columns_)
    most_units = std::max({most_units, column->levels.front().rows, column->levels.back().rows});
  if (!allowance.Take(most_units * sizeof(int32_t))) return false;
  count = 0;
  return ForEachUnit(
      [&](size_t record, size_t steps) { return records.AddRow(record, steps, allowance); },
      [&](size_t row, const Unit& unit) {
        const size_t ids = CountOf(unit);
        count = SaturatingAdd(count, ids);
        if (cross_.is_scalar) return !cross_.needs_all_inputs || units.AddRows(row, 1, allowance);
        // No batch can hold so many, and they would overflow the offsets.
        if ((ids == 0 && !cross_.needs_all_inputs) || count > UINT32_MAX) return true;
        return units.AddRow(row, ids, allowance);
      });
}

bool CrossBuilder::Write(size_t count, Column& column) {
  auto* out = storage_.values.Extend<uint64_t>(count, meter_.allowance());
  const auto write = [&](size_t, const Unit& unit) {
    const size_t ids = cross_.is_scalar ? 1 : CountOf(unit);
    return ids == 0 || WriteUnit(unit, std::exchange(out, out + ids));
  };
  if (out == nullptr || !ForEachUnit([](size_t, size_t) { return true; }, write)) return false;
  column.width = sizeof(int64_t);
  column.values = storage_.values.view();
  column.block = 1;
  column.levels.clear();
  column.indices.clear();
  size_t units = columns_[0]->levels[0].rows;
  if (columns_[0]->levels.size() > 1)
    units = column.levels.emplace_back(storage_.levels[0].View(units)).children();
  column.levels.push_back(cross_.is_scalar && !cross_.needs_all_inputs
                              ? Level{units, units}
                              : storage_.levels[1].View(units, /*has_offsets=*/!cross_.is_scalar));
  return true;
}

// Each input multiplies the hashes so far by its values. That goes from the back, so that it can be
// done in place.
bool CrossBuilder::WriteUnit(const Unit& unit, uint64_t* out) {
  out[0] = kSeed;
  size_t hashes = 1;
  for (size_t i = 0; i < unit.size(); ++i) {
    const Cross::Input& input = cross_.inputs[i];
    const size_t values = std::max(unit[i].size(), input.least_values);
    const bool is_last = i + 1 == unit.size();
    for (size_t prefix = hashes; prefix-- > 0;) {
      const uint64_t hash = out[prefix];
      const auto expand = [&](size_t first, size_t end) {
        for (size_t position = first; position < end; ++position) {
          const uint64_t combined = Combine(hash, ValueAt(input, unit[i], position));
          out[prefix * values + position] =
              is_last ? cross_.buckets.RemainderOf(combined) : combined;
        }
      };
      if (!meter_.InSlices(values, Meter::kStep / 2, expand)) return false;
    }
    hashes *= values;
  }
  return true;
}

}  // namespace exparse

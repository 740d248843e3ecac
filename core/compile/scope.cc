// Decides how the keys of one map are found and read.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/compile/program.h"

namespace exparse {
namespace {

// The scan's table of scalars is written and then read, so it should stay in cache. With many
// scalars the cost of starting each column matters more, up to a larger table.
constexpr size_t kUsualCells = 4096;
constexpr size_t kMostCells = 32768;
constexpr size_t kWorthwhileRows = 32;
constexpr size_t kMostScalars = kMostCells / kWorthwhileRows;
// The most faults in a block that no entry of a record pays for.
constexpr size_t kMostUnpaidFaults = 16384;

// `unpaid` inputs can each have a fault in every row, however short the records are.
size_t MaxRows(size_t keys, size_t scalars, size_t unpaid) {
  // Where keys are many, each is likely rare, and needs more rows to gather a run of cells.
  size_t rows = std::clamp((keys - scalars) / 2, kMaxUnits, kMaxRows);
  if (scalars > 0)
    rows = std::min(rows, std::max(kWorthwhileRows, (rows > kMaxUnits ? kMostCells : kUsualCells) /
                                                        scalars / 8 * 8));
  return std::clamp<size_t>(kMostUnpaidFaults / (unpaid + 1), 1, rows);
}

ScalarPlace PlaceOf(uint32_t index, const Program::Input& input, const Program::Feature& feature) {
  ScalarPlace place{0,
                    input.kind,
                    feature.in_place && !feature.range,
                    input.required,
                    index,
                    static_cast<uint32_t>(feature.outputs.values)};
  feature.fill.copy(place.fill.data(), place.fill.size());
  return place;
}

}  // namespace

Program::Scope Program::MakeScope(v1::Section section, size_t first_input, Meter& meter) {
  Scope scope;
  const absl::Span<Input> inputs = absl::MakeSpan(inputs_).subspan(first_input);
  const size_t first_key = keys_.size();
  std::vector<std::string_view> keys;
  absl::flat_hash_map<std::string_view, uint32_t> slots;
  scope.slot_starts.assign(inputs.size() + 1, 0);
  for (Input& input : inputs) {
    if (!meter.Spend(16 * Meter::kStep)) return scope;
    const auto [it, is_new] = slots.try_emplace(input.key, static_cast<uint32_t>(keys.size()));
    if (is_new) {
      keys.push_back(input.key);
      keys_.push_back({section, input.key, input.dtype});
    }
    feature_infos_[input.feature].keys.push_back(first_key + it->second);
    input.tallied = is_new;
    ++scope.slot_starts[it->second];
  }
  for (const std::string& key : known_keys_[section]) {
    if (slots.contains(key)) continue;
    keys.push_back(key);
    scope.slot_starts.push_back(0);
  }
  // This is a counting sort, which turns each slot's count into its start.
  std::partial_sum(scope.slot_starts.begin(), scope.slot_starts.end(), scope.slot_starts.begin());
  scope.by_slot.resize(inputs.size());
  for (size_t i = inputs.size(); i-- > 0;)
    scope.by_slot[--scope.slot_starts[slots[inputs[i].key]]] =
        static_cast<uint32_t>(first_input + i);

  const bool has_lists = section == v1::SECTION_FEATURE_LISTS;
  size_t unpaid = 0;
  size_t scalars = 0;
  scope.scalars.resize(keys.size());
  for (uint32_t slot = 0; slot < keys.size(); ++slot) {
    bool always = false;
    for (const uint32_t index : scope.readers(slot)) {
      Input& input = inputs_[index];
      const Feature& feature = features_[input.feature];
      input.shared = scope.readers(slot).size() > 1;
      input.scalar = !has_lists && !input.shared && input.count == 1 && input.is_plain() &&
                     scalars < kMostScalars;
      scalars += input.scalar ? 1 : 0;
      if (input.scalar) scope.scalars[slot] = PlaceOf(index, input, feature);
      const bool required = has_lists ? feature.list_required : input.required;
      always |= required || input.scalar || feature.in_place;
      unpaid += required || input.shared ? 1 : 0;
    }
    if (always) scope.always_read.push_back(slot);
  }
  scope.max_rows = MaxRows(keys.size(), scalars, unpaid);
  // Columns that lie an odd number of cache lines apart do not evict each other.
  constexpr size_t kCellsPerLine = 64 / sizeof(ScalarCell);
  const size_t stride = ((scope.max_rows + kCellsPerLine - 1) / kCellsPerLine | 1) * kCellsPerLine;
  for (ScalarPlace& place : scope.scalars) {
    if (place.kind != ListKind::kNone)
      place.first_cell =
          static_cast<uint32_t>(std::exchange(scope.scalar_cells, scope.scalar_cells + stride));
  }
  scope.keys = KeyTable(keys, meter, scope.scalars);
  return scope;
}

}  // namespace exparse

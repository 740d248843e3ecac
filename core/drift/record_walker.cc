#include "core/drift/record_walker.h"

#include <algorithm>
#include <array>
#include "core/decode/staging.h"
#include "core/text.h"

namespace exparse {

RecordWalker::RecordWalker(const Plan& plan, Meter& meter)
    : program_(plan.program()), meter_(meter) {
  lists_.Start(program_, /*kernels=*/nullptr, unused_count_);
}

wire::Damage RecordWalker::AddMaps(std::string_view message, uint32_t tag, v1::Section section) {
  const wire::Bounds bounds{wire::kMaxNesting, &meter_};
  return wire::ForEach(message, tag, bounds, [&](std::string_view map) {
    return wire::ForEach(map, wire::kField1, bounds, [&](std::string_view bytes) -> wire::Damage {
      wire::Entry entry;
      if (const wire::Damage damage = wire::ReadEntry(bytes, bounds, entry)) return damage;
      const Found found{section, entry.key,
                        entry.value_count > 1 ? Cell{bytes.data(), bytes.size() | Cell::kInParts}
                                              : Cell{entry.value.data(), entry.value.size()}};
      const size_t room = places_.capacity();
      const auto [place, is_new] = places_.try_emplace(entry.key, found_.as<Found>().size());
      if (!is_new) found_.as<Found>()[place->second] = found;
      const bool fits =
          meter_.allowance().Take((std::max(places_.capacity(), room) - room) * sizeof(*place)) &&
          (!is_new || found_.Append(found, meter_.allowance()));
      return {fits ? nullptr : wire::kStopped};
    });
  });
}

std::optional<size_t> RecordWalker::Walk(std::string_view record,
                                         absl::FunctionRef<void(const Sighting&)> visit) {
  const wire::Bounds bounds{wire::kMaxNesting, &meter_};
  const auto start_map = [&] { places_.erase(places_.begin(), places_.end()); };
  size_t items = 0;
  wire::Damage damage;
  found_.Resize(0);
  start_map();
  if (program_.kind() == RecordKind::kExampleList) {
    damage = wire::ForEach(record, wire::kField2, bounds, [&](std::string_view context) {
      return AddMaps(context, wire::kField1, v1::SECTION_FEATURES);
    });
    const auto add_item = [&](std::string_view item) {
      ++items;
      start_map();
      return AddMaps(item, wire::kField1, v1::SECTION_ITEM_FEATURES);
    };
    if (!damage) damage = wire::ForEach(record, wire::kField1, bounds, add_item);
  } else {
    damage = AddMaps(record, wire::kField1, v1::SECTION_FEATURES);
    start_map();
    if (!damage && program_.kind() == RecordKind::kSequenceExample)
      damage = AddMaps(record, wire::kField2, v1::SECTION_FEATURE_LISTS);
  }
  if (damage) return std::nullopt;

  for (const Found& found : found_.as<Found>()) {
    Sighting sighting{found.section, found.key};
    const Program::Scope& scope =
        found.section == v1::SECTION_FEATURES ? program_.outer() : program_.inner();
    if (const size_t slot = scope.keys.Find(found.key); slot < scope.keys.size()) {
      sighting.column = &program_.columns()[scope.readers(slot)[0]];
    } else if (found.key.size() > kMaxKeyBytes || !IsUtf8(found.key)) {
      continue;
    }
    if (!Read(found, sighting)) return std::nullopt;
    if (sighting.kind != ListKind::kNone || sighting.unreadable ||
        found.section == v1::SECTION_FEATURE_LISTS)
      visit(sighting);
  }
  return items;
}

bool RecordWalker::Read(const Found& found, Sighting& sighting) {
  const wire::Bounds bounds{wire::kMaxNesting, &meter_};
  values_.Resize(0);
  if (found.section == v1::SECTION_FEATURE_LISTS) {
    const wire::Damage damage = found.cell.ForEachPart(bounds, [&](std::string_view part) {
      return wire::ForEach(part, wire::kField1, bounds, [&](std::string_view step) {
        ++sighting.count;
        return wire::Damage{ReadList({step.data(), step.size()}, sighting) ? nullptr
                                                                           : wire::kStopped};
      });
    });
    if (damage.what == wire::kStopped) return false;
    sighting.unreadable |= static_cast<bool>(damage);
  } else {
    if (!ReadList(found.cell, sighting)) return false;
    sighting.count = sighting.values;
  }
  if (sighting.column != nullptr && sighting.column->dtype == v1::DATA_TYPE_STRING) {
    sighting.strings = values_.as<const StringRef>();
  } else {
    sighting.numbers = values_.as<const double>();
  }
  return true;
}

bool RecordWalker::ReadList(const Cell& cell, Sighting& sighting) {
  const wire::Bounds bounds{wire::kMaxNesting, &meter_};
  const Program::Column* column = sighting.column;
  if (column == nullptr) {
    const wire::Damage damage = DecodeList(cell, bounds, unrequested_);
    sighting.unreadable |= static_cast<bool>(damage);
    if (damage || unrequested_.kind == ListKind::kNone) return damage.what != wire::kStopped;
    sighting.kind = unrequested_.kind;
    // Indexed by ListKind.
    constexpr std::array<size_t, 4> kWidths = {1, sizeof(StringRef), sizeof(float),
                                               sizeof(int64_t)};
    sighting.values += unrequested_.values.size() / kWidths[static_cast<size_t>(sighting.kind)];
    return true;
  }

  const ListReader::Outcome outcome = lists_.Read(*column, cell, bounds);
  lists_.ForgetSharedLists();
  sighting.unreadable |= outcome == ListReader::Outcome::kFault;
  if (outcome != ListReader::Outcome::kValues) return outcome != ListReader::Outcome::kStopped;
  const std::string_view elements = lists_.elements();
  const size_t count = elements.size() / column->width;
  sighting.kind = column->kind;
  sighting.values += count;
  if (column->dtype == v1::DATA_TYPE_STRING) {
    auto* out = values_.Extend<StringRef>(count, meter_.allowance());
    if (out != nullptr) std::ranges::copy(AsStrings(elements), out);
    return out != nullptr;
  }
  auto* out = values_.Extend<double>(count, meter_.allowance());
  return out != nullptr && meter_.Spend(count * Meter::kStep) &&
         VisitNumeric(column->dtype, [&]<typename T>(T) {
           for (size_t i = 0; i < count; ++i)
             out[i] = static_cast<double>(wire::Load<T>(&elements[i * sizeof(T)]));
           return true;
         });
}

}  // namespace exparse

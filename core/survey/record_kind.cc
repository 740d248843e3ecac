#include "core/survey/record_kind.h"

#include "core/decode/wire.h"

namespace exparse {
namespace {

using wire::kField1;

// Protobuf reads either kind as the other without complaint, because a ranking
// list only wraps each map in one more message. What differs is how deep the map
// entries lie, and an entry is known by having both a key and a value.
struct Evidence {
  size_t shallow_entries = 0;
  size_t deep_entries = 0;
};

size_t CountWholeEntries(std::string_view map, wire::Bounds bounds) {
  size_t count = 0;
  const wire::Damage damage = wire::ForEachEntry(
      map, bounds, [&](const wire::Entry& entry) { count += entry.value_count > 0 ? 1 : 0; });
  return damage ? 0 : count;
}

void Weigh(std::string_view field, wire::Bounds bounds, Evidence& evidence) {
  if (const size_t entries = CountWholeEntries(field, bounds); entries > 0) {
    evidence.shallow_entries += entries;
    return;
  }
  wire::ForEach(field, kField1, bounds, [&](std::string_view map) {
    evidence.deep_entries += CountWholeEntries(map, bounds);
    return wire::Damage();
  });
}

// Looks through a record for a feature that has a kind, or a feature list that has steps.
class FeatureSearch {
 public:
  void SearchRecord(std::string_view record, RecordKind kind) {
    const bool has_two_fields = kind != RecordKind::kExample;
    ForEachField(record, has_two_fields, [&](std::string_view field) {
      if (kind != RecordKind::kExampleList) return SearchMap(field);
      ForEachField(field, false, [&](std::string_view map) { SearchMap(map); });
    });
  }

  bool found = false;
  bool damaged = false;
  bool has_unknown_fields = false;

 private:
  // Visits each field 1, and each field 2 if the message has one. All others are unknown.
  template <typename Visitor>
  void ForEachField(std::string_view message, bool has_field2, Visitor visit) {
    wire::Reader fields(message, {wire::kMaxNesting});
    while (!found && fields.Next()) {
      const bool known = fields.tag() == kField1 || (has_field2 && fields.tag() == wire::kField2);
      has_unknown_fields |= !known;
      if (known) visit(fields.bytes());
    }
    damaged |= static_cast<bool>(fields.damage());
  }

  void SearchMap(std::string_view map) {
    ForEachField(map, false, [&](std::string_view bytes) {
      wire::Entry entry;
      damaged |= static_cast<bool>(wire::ReadEntry(bytes, {wire::kMaxNesting}, entry));
      has_unknown_fields |= entry.key.empty() && entry.value_count == 0 && !bytes.empty();
      wire::Reader lists(entry.value, {wire::kMaxNesting});
      while (!found && lists.Next()) {
        found = (lists.tag() & 7) == wire::kBytes && lists.tag() >> 3 <= 3;
        has_unknown_fields |= !found;
      }
      damaged |= static_cast<bool>(lists.damage());
    });
  }
};

}  // namespace

std::optional<RecordKind> GuessRecordKind(std::string_view record, Meter* meter) {
  const wire::Bounds bounds{wire::kMaxNesting, meter};
  Evidence evidence;
  bool has_field2 = false;
  wire::Reader fields(record, bounds);
  while (fields.Next()) {
    has_field2 |= fields.tag() == wire::kField2;
    if (fields.tag() == kField1 || fields.tag() == wire::kField2)
      Weigh(fields.bytes(), bounds, evidence);
  }
  if (fields.damage() || (meter != nullptr && meter->allowance().cancelled()) ||
      evidence.shallow_entries + evidence.deep_entries == 0)
    return std::nullopt;
  if (evidence.deep_entries > evidence.shallow_entries) return RecordKind::kExampleList;
  return has_field2 ? RecordKind::kSequenceExample : RecordKind::kExample;
}

RecordContent ContentOf(std::string_view record, RecordKind kind) {
  const RecordKind looks = GuessRecordKind(record).value_or(kind);
  // The bytes of a ranking list can pass for the map entries of the other kinds, and the reverse.
  if ((looks == RecordKind::kExampleList) != (kind == RecordKind::kExampleList))
    return RecordContent::kOtherKind;
  FeatureSearch search;
  search.SearchRecord(record, kind);
  if (search.found) return RecordContent::kFeatures;
  if (looks > kind) return RecordContent::kOtherKind;
  return search.has_unknown_fields && !search.damaged ? RecordContent::kOtherMessage
                                                      : RecordContent::kNothingToTell;
}

}  // namespace exparse

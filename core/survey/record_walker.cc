#include "core/survey/record_walker.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/text.h"
#include "core/columns/elements.h"
#include "core/compile/program.h"
#include "core/decode/list_reader.h"
#include "core/decode/plain_scalar.h"

namespace exparse {

class RecordWalker::State {
 public:
  State(const Plan* plan, Meter& meter) : plan_(plan), meter_(meter) {
    if (plan == nullptr) return;
    lists_.Start(Program::Of(*plan), /*kernels=*/nullptr, unused_count_);
    next_id_ = plan->keys().size();
  }

  std::optional<size_t> Walk(std::string_view record, RecordKind kind,
                             absl::FunctionRef<void(const Observation&)> visit) {
    size_t items = 0;
    if (FindEntries(record, kind, items)) return std::nullopt;
    for (const Found& found : found_.as<Found>()) {
      const Key& key = keys_[found.key];
      Observation observation{key.section, key.bytes, key.id, key.input != nullptr, key.is_text};
      if (!Read(key, found.cell, observation)) return std::nullopt;
      visit(observation);
    }
    return items;
  }

 private:
  struct Key {
    v1::Section section;
    std::string_view bytes;
    size_t id;
    const Program::Input* input;  // The first that reads it, or null.
    bool is_text;
    size_t next = 0;      // The key that last followed it, which is likely to do so again.
    size_t last_map = 0;  // The last map that had it, and its place in `found_` then.
    size_t place = 0;
  };
  struct Found {
    size_t key;
    Cell cell;
  };

  wire::Bounds bounds() const { return {wire::kMaxNesting, &meter_}; }

  wire::Damage FindEntries(std::string_view record, RecordKind kind, size_t& items) {
    found_.Resize(0);
    ++map_;
    if (kind != RecordKind::kExampleList) {
      const wire::Damage damage = AddMaps(record, wire::kField1, v1::SECTION_FEATURES);
      return damage || kind == RecordKind::kExample
                 ? damage
                 : AddMaps(record, wire::kField2, v1::SECTION_FEATURE_LISTS);
    }
    const wire::Damage damage =
        wire::ForEach(record, wire::kField2, bounds(), [&](std::string_view context) {
          return AddMaps(context, wire::kField1, v1::SECTION_FEATURES);
        });
    return damage ? damage
                  : wire::ForEach(record, wire::kField1, bounds(), [&](std::string_view item) {
                      ++items;
                      ++map_;
                      return AddMaps(item, wire::kField1, v1::SECTION_ITEM_FEATURES);
                    });
  }

  // Adds the entries of the maps under `tag`. The last entry for a key wins.
  wire::Damage AddMaps(std::string_view message, uint32_t tag, v1::Section section) {
    return wire::ForEach(message, tag, bounds(), [&](std::string_view map) {
      return wire::ForEach(
          map, wire::kField1, bounds(), [&](std::string_view bytes) -> wire::Damage {
            wire::Entry entry;
            if (const wire::Damage damage = wire::ReadEntry(bytes, bounds(), entry)) return damage;
            if (!SelectKey(section, entry.key)) return {wire::kStopped};
            Key& key = keys_[last_key_];
            if (std::exchange(key.last_map, map_) != map_) {
              key.place = found_.as<Found>().size();
              if (found_.Extend<Found>(1, meter_.allowance()) == nullptr) return {wire::kStopped};
            }
            found_.as<Found>()[key.place] = {last_key_, Cell::Of(bytes, entry)};
            return {};
          });
    });
  }

  // Points `last_key_` at this key. False if the job has stopped.
  bool SelectKey(v1::Section section, std::string_view bytes) {
    if (!keys_.empty()) {
      const size_t expected = keys_[last_key_].next;
      if (keys_[expected].bytes == bytes && keys_[expected].section == section) {
        last_key_ = expected;
        return true;
      }
    }
    const auto [it, is_new] = index_.try_emplace({section, bytes}, keys_.size());
    if (is_new && !AddKey(section, bytes)) {
      index_.erase(it);
      return false;
    }
    last_key_ = keys_[last_key_].next = it->second;
    return true;
  }

  bool AddKey(v1::Section section, std::string_view bytes) {
    // The vector and the index both grow by doubling.
    constexpr size_t kBytesPerKey = 2 * (sizeof(Key) + 4 * sizeof(size_t));
    if (!meter_.allowance().Take(kBytesPerKey)) return false;
    Key& key = keys_.emplace_back(Key{section, bytes, next_id_++, nullptr, IsUtf8(bytes)});
    if (plan_ == nullptr) return true;
    const Program& program = Program::Of(*plan_);
    const bool is_outer = section == v1::SECTION_FEATURES;
    const Program::Scope& scope = is_outer ? program.outer() : program.inner();
    if (const size_t slot = scope.keys.Find(bytes); slot < scope.keys.size()) {
      key.input = &program.inputs()[scope.readers(slot)[0]];
      key.id = slot + (is_outer ? 0 : program.outer().keys.size());
      --next_id_;
    }
    return true;
  }

  // The rest return false if the job has stopped.

  bool Read(const Key& key, const Cell& cell, Observation& observation) {
    values_.Resize(0);
    if (key.section == v1::SECTION_FEATURE_LISTS) {
      const wire::Damage damage = cell.ForEachPart(bounds(), [&](std::string_view part) {
        return wire::ForEach(part, wire::kField1, bounds(), [&](std::string_view step) {
          ++observation.count;
          const bool read = ReadList(key.input, {step.data(), step.size()}, observation);
          return wire::Damage{read ? nullptr : wire::kStopped};
        });
      });
      if (damage.what == wire::kStopped) return false;
      observation.unreadable |= static_cast<bool>(damage);
    } else {
      if (!ReadList(key.input, cell, observation)) return false;
      observation.count = observation.values;
    }
    if (key.input != nullptr && key.input->dtype == v1::DATA_TYPE_STRING) {
      observation.strings = values_.as<const StringRef>();
    } else {
      observation.numbers = values_.as<const double>();
    }
    return true;
  }

  static void CountList(ListKind kind, size_t values, Observation& observation) {
    const auto bit =
        static_cast<Observation::Kinds>(kind == ListKind::kNone ? 0 : 1 << static_cast<int>(kind));
    observation.kinds |= bit;
    observation.kinds_with_values |= values > 0 ? bit : 0;
    observation.values += values;
    observation.fewest = std::min(observation.fewest, values);
    observation.most = std::max(observation.most, values);
  }

  bool ReadList(const Program::Input* input, const Cell& cell, Observation& observation) {
    if (const PlainScalar scalar = ReadPlainScalar(cell);
        scalar.kind != ListKind::kNone &&
        (input == nullptr ||
         (input->kind == scalar.kind && input->decode == Program::Decode::kPlain))) {
      CountList(scalar.kind, 1, observation);
      if (input == nullptr) return true;
      return scalar.kind == ListKind::kBytes ? values_.Append(scalar.string, meter_.allowance())
                                             : values_.Append(scalar.number, meter_.allowance());
    }
    if (input != nullptr) return ReadRequested(*input, cell, observation);
    const wire::Damage damage = DecodeList(cell, bounds(), unrequested_);
    observation.unreadable |= static_cast<bool>(damage);
    if (!damage) CountList(unrequested_.kind, unrequested_.size(), observation);
    return damage.what != wire::kStopped;
  }

  bool ReadRequested(const Program::Input& input, const Cell& cell, Observation& observation) {
    const ListReader::Outcome outcome = lists_.Convert(input, cell, bounds());
    lists_.ForgetSharedLists();
    observation.unreadable |= outcome == ListReader::Outcome::kFault;
    if (outcome != ListReader::Outcome::kValues) return outcome != ListReader::Outcome::kStopped;
    const std::string_view elements = lists_.elements();
    const size_t count = elements.size() / input.width;
    CountList(input.kind, count, observation);
    if (input.dtype == v1::DATA_TYPE_STRING) {
      auto* out = values_.Extend<StringRef>(count, meter_.allowance());
      if (out != nullptr) std::ranges::copy(AsStrings(elements), out);
      return out != nullptr;
    }
    auto* out = values_.Extend<double>(count, meter_.allowance());
    return out != nullptr && meter_.Spend(count * Meter::kStep) &&
           VisitNumeric(input.dtype, [&]<typename T>(T) {
             for (size_t i = 0; i < count; ++i)
               out[i] = static_cast<double>(wire::Load<T>(&elements[i * sizeof(T)]));
             return true;
           });
  }

  const Plan* const plan_;
  Meter& meter_;
  uint64_t unused_count_ = 0;
  ListReader lists_;
  DecodedList unrequested_;

  std::vector<Key> keys_;
  absl::flat_hash_map<std::pair<v1::Section, std::string_view>, size_t> index_;  // Into `keys_`.
  size_t last_key_ = 0;
  size_t next_id_ = 0;
  size_t map_ = 0;  // Counts the records and items.
  Buffer found_;
  Buffer values_;
};

RecordWalker::RecordWalker(const Plan* plan, Meter& meter)
    : state_(std::make_unique<State>(plan, meter)) {}
RecordWalker::~RecordWalker() = default;

std::optional<size_t> RecordWalker::Walk(std::string_view record, RecordKind kind,
                                         absl::FunctionRef<void(const Observation&)> visit) {
  return state_->Walk(record, kind, visit);
}

}  // namespace exparse

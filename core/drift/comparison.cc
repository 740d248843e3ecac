#include "core/drift/comparison.h"

#include <algorithm>
#include <cmath>

#include "core/result.h"

namespace exparse {
namespace {

size_t BinOf(const std::vector<Edge>& edges, double value) {
  const auto at = std::ranges::lower_bound(edges, value, {}, &Edge::value);
  return 2 * static_cast<size_t>(at - edges.begin()) +
         (at != edges.end() && at->value == value ? 1 : 0);
}

// An int64 that is read as a float is rounded, and must still equal its edge.
std::vector<Edge> Rounded(const std::vector<Edge>& edges, DType dtype) {
  std::vector<Edge> rounded;
  for (Edge edge : edges) {
    if (dtype == v1::DATA_TYPE_FLOAT32) edge.value = static_cast<float>(edge.value);
    if (rounded.empty() || rounded.back().value != edge.value) rounded.push_back(edge);
    rounded.back().least_up_to = edge.least_up_to;
  }
  return rounded;
}

// Where no string is common enough for a share of its own, those that repeat still have one
// together. By Good and Turing's estimate, it is what the strings one count higher had.
void GroupRepeatingStrings(Comparison::Key& key) {
  constexpr double kLeastMeanCount = 5;
  constexpr double kLeastShare = 0.2;
  const KeyBaseline& baseline = *key.baseline;
  // The baseline may list only some of the strings with its last count.
  const double last = baseline.strings.back().second;
  Comparison::StringGroup group{0, 0, 0};
  double values = 0;
  for (const auto& [string, count] : baseline.strings) {
    if (count <= last || string.empty()) continue;
    ++group.size;
    values += count;
    group.share += count > last + 1 ? count / baseline.values : 0;
  }
  if (group.size < 2 || values < kLeastMeanCount * static_cast<double>(group.size) ||
      group.share < kLeastShare)
    return;
  for (const auto& [string, count] : baseline.strings) {
    if (count > last && !string.empty()) key.group_of.emplace(string, 0);
  }
  key.groups.push_back(group);
  key.selection_bias = values / baseline.values - group.share;
}

// The commonest strings are a group each, and later ranks share ever larger groups.
void GroupStrings(Comparison::Key& key) {
  constexpr size_t kAlone = 16;
  constexpr double kLeastCount = 10;
  constexpr double kSureCount = 40;
  const KeyBaseline& baseline = *key.baseline;
  const auto& strings = baseline.strings;
  if (!baseline.has_strings) return;
  size_t common = 0;
  double covered = 0;
  for (; common < strings.size() && strings[common].second >= kLeastCount; ++common)
    covered += strings[common].second;
  // Strings that rarely repeat, such as IDs, differ from one day to the next.
  if (covered < baseline.values / 2) common = 0;
  for (size_t rank = 0; rank < common; ++rank) {
    const auto& [string, count] = strings[rank];
    if (string.empty()) continue;
    if (rank < kAlone || key.groups.empty() ||
        key.groups.back().size >= key.groups.back().first_rank)
      key.groups.push_back({rank, 0, 0});
    ++key.groups.back().size;
    key.groups.back().share += count / baseline.values;
    key.group_of.emplace(string, key.groups.size() - 1);
    if (rank >= kAlone || count < kSureCount)
      key.selection_bias += std::sqrt(count) / baseline.values;
  }
  if (common == 0 && !strings.empty()) GroupRepeatingStrings(key);
  // The empty string is what a broken join gives, so it is always judged.
  const auto empty = std::ranges::find(strings, "", &std::pair<std::string, double>::first);
  key.group_of.emplace("", key.groups.size());
  key.groups.push_back({static_cast<size_t>(empty - strings.begin()), 1,
                        empty == strings.end() ? 0 : empty->second / baseline.values});
  double rest = 1;
  for (const Comparison::StringGroup& group : key.groups) rest -= group.share;
  key.groups.push_back({strings.size(), 0, rest < 1e-9 ? 0 : rest});
}

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  records += other.records;
  items += other.items;
  AddEach(other.bins, bins);
  for (const auto& [section, keys] : other.new_keys) {
    TopCounts<NewKey>& own = new_keys.try_emplace(section, max_new_keys).first->second;
    for (const auto* entry : keys.Ranked()) own[entry->first].count += entry->second.count;
  }
  return *this;
}

absl::StatusOr<std::shared_ptr<const Comparison>> Comparison::Make(
    std::shared_ptr<const Plan> plan, std::shared_ptr<const Baseline> baseline) {
  std::shared_ptr<const Comparison> made(new Comparison(std::move(plan), std::move(baseline)));
  if (std::ranges::any_of(made->keys_,
                          [](const Key& key) { return key.baseline->most_with_values > 0; }))
    return made;
  return absl::InvalidArgumentError(
      "the baseline has none of the config's features, so it is of other data");
}

Comparison::Comparison(std::shared_ptr<const Plan> plan, std::shared_ptr<const Baseline> baseline)
    : plan_(std::move(plan)), baseline_(std::move(baseline)) {
  const Program& program = plan_->program();
  for (const Program::Column& column : program.columns()) {
    const bool is_outer = program.features()[column.feature].section == v1::SECTION_FEATURES;
    const size_t first = (is_outer ? program.outer() : program.inner()).readers(column.slot)[0];
    key_of_column_.push_back(column.tallied ? keys_.size() : key_of_column_[first]);
    if (column.tallied) AddKey(column);
  }
  for (const auto& [place, key] : baseline_->keys) {
    if (key.most_with_values > 0) known_[place.first].insert(place.second);
  }
}

void Comparison::AddKey(const Program::Column& column) {
  static const KeyBaseline* const lacking = new KeyBaseline;
  Key& key = keys_.emplace_back();
  key.column = &column;
  key.section = plan_->features()[column.feature].section;
  const auto found = baseline_->keys.find({key.section, std::string(column.key)});
  key.baseline = found == baseline_->keys.end() ? lacking : &found->second;
  const bool is_string = column.dtype == v1::DATA_TYPE_STRING;
  key.comparable = is_string == (key.baseline->type == KeyBaseline::Type::kStrings);
  if (key.comparable && is_string) GroupStrings(key);
  if (key.comparable) key.numbers = Rounded(key.baseline->numbers, column.dtype);
  key.first_slot = bins_;
  key.first_count_bin = key.first_slot + kSlots;
  key.first_value_bin = key.first_count_bin + 2 * key.baseline->counts.size() + 1;
  bins_ = key.end_bin =
      key.first_value_bin + (is_string ? key.groups.size() : 2 * key.numbers.size() + 1);
}

Tally Comparison::NewTally(size_t max_new_keys) const {
  return {.max_new_keys = max_new_keys,
          .bins = std::vector<uint64_t>(bins_),
          .new_keys = {},
          .trails = std::vector<Tally::Trail>(keys_.size())};
}

void Comparison::Add(std::string_view record, RecordWalker& walker, Tally& tally) const {
  bool visited = false;
  size_t most_items = 0;
  const std::optional<size_t> items = walker.Walk(record, [&](const Sighting& sighting) {
    visited = true;
    most_items += sighting.section == v1::SECTION_ITEM_FEATURES ? 1 : 0;
    Count(sighting, tally);
  });
  if (!items && !visited) return;
  CountChanges(tally);
  // However far it got, no key is in more units than there are.
  ++tally.records;
  tally.items += items.value_or(most_items);
}

void Comparison::CountChanges(Tally& tally) const {
  constexpr uint64_t kFar = 256;
  for (size_t i = 0; i < keys_.size(); ++i) {
    Tally::Trail& trail = tally.trails[i];
    if (tally.records == 0) trail.last = trail.next_far = trail.now;
    if (tally.records % kFar == 0) trail.far = std::exchange(trail.next_far, trail.now);
    tally.bins[keys_[i].first_slot + kNearChanges] += trail.now != trail.last ? 1 : 0;
    tally.bins[keys_[i].first_slot + kFarChanges] += trail.now != trail.far ? 1 : 0;
    trail.last = std::exchange(trail.now, 0);
  }
}

void Comparison::Count(const Sighting& sighting, Tally& tally) const {
  const Key* const key =
      sighting.column == nullptr
          ? nullptr
          : &KeyOf(static_cast<size_t>(sighting.column - plan_->program().columns().data()));
  const auto is_known = [&] {
    const auto section = known_.find(sighting.section);
    return key != nullptr ? key->baseline->most_with_values > 0
                          : section != known_.end() && section->second.contains(sighting.key);
  };
  if (sighting.count > 0 && sighting.key.size() <= RecordWalker::kMaxKeyBytes && !is_known()) {
    Tally::NewKey& seen = tally.new_keys.try_emplace(sighting.section, tally.max_new_keys)
                              .first->second[sighting.key];
    if (std::exchange(seen.last_record, tally.records + 1) != tally.records + 1) ++seen.count;
  }
  if (key == nullptr) return;

  uint64_t& digest = tally.trails[static_cast<size_t>(key - keys_.data())].now;
  const auto count = [&](size_t bin) {
    ++tally.bins[bin];
    digest = 1'000'003 * digest + bin + 1;
  };
  count(key->first_slot +
        (sighting.unreadable ? kUnreadable : (sighting.count > 0 ? kWithValues : kEmpty)));
  if (sighting.unreadable || sighting.count == 0) return;
  uint64_t* const slots = &tally.bins[key->first_slot];
  slots[kCounted] += sighting.count;
  slots[kValues] += sighting.values;
  slots[kSquaredValues] += uint64_t{sighting.values} * sighting.values;
  count(key->first_count_bin + BinOf(key->baseline->counts, static_cast<double>(sighting.count)));
  for (const double number : sighting.numbers)
    count(std::isnan(number) ? key->first_slot + kNan
                             : key->first_value_bin + BinOf(key->numbers, number));
  for (const StringRef& string :
       key->groups.empty() ? absl::Span<const StringRef>() : sighting.strings) {
    const auto group = key->group_of.find(std::string_view(string.data, string.size));
    count(group == key->group_of.end() ? key->end_bin - 1 : key->first_value_bin + group->second);
  }
}

size_t Comparison::MemoryBytes() const {
  constexpr size_t kBytesPerEntry = 64;  // Of a hash table, at its emptiest.
  size_t bytes = sizeof(*this) + keys_.capacity() * sizeof(Key) +
                 key_of_column_.capacity() * sizeof(size_t) +
                 baseline_->keys.size() * kBytesPerEntry;
  for (const Key& key : keys_)
    bytes += key.numbers.capacity() * sizeof(Edge) + key.groups.capacity() * sizeof(StringGroup) +
             key.group_of.size() * kBytesPerEntry;
  return bytes;
}

size_t Comparison::TallyBytes(size_t max_new_keys) const {
  constexpr size_t kSectionsOfARecord = 2;
  constexpr size_t kBytesPerNewKey = RecordWalker::kMaxKeyBytes + 128;
  return sizeof(Tally) + bins_ * sizeof(uint64_t) + keys_.size() * sizeof(Tally::Trail) +
         kSectionsOfARecord * max_new_keys * kBytesPerNewKey;
}

}  // namespace exparse

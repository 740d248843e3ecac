#include "analysis/drift/comparison.h"

#include <algorithm>
#include <cmath>

#include "core/result.h"

namespace exparse {
namespace {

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
  key.is_like_id = common == 0;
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

// Integers over a wide range, of which none fills the gap between two quantiles.
bool AreLikeIds(const std::vector<Edge>& edges) {
  constexpr double kLeastRange = 1000;
  return edges.size() > 2 && edges.back().value - edges.front().value > kLeastRange &&
         std::ranges::all_of(edges,
                             [](const Edge& edge) { return edge.least_up_to <= edge.most_below; });
}

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  records += other.records;
  weight += other.weight;
  squared_weight += other.squared_weight;
  items += other.items;
  knows_batches |= other.knows_batches;
  AddEach(other.bins, bins);
  AddEach(other.runs, runs);
  AddEach(other.frequent, frequent);
  for (const auto& [section, keys] : other.new_keys) {
    new_keys[section].Merge(keys);
    new_keys[section].Trim(max_new_keys);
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
  for (const KeyInfo& info : plan_->keys()) AddKey(info);
  for (const auto& [place, key] : baseline_->keys) {
    if (key.most_with_values > 0) known_[place.first].insert(place.second);
  }
}

void Comparison::AddKey(const KeyInfo& info) {
  static const KeyBaseline* const lacking = new KeyBaseline;
  Key& key = keys_.emplace_back();
  key.info = &info;
  const auto found = baseline_->keys.find({info.section, std::string(info.key)});
  key.baseline = found == baseline_->keys.end() ? lacking : &found->second;
  key.is_known = found != baseline_->keys.end() || baseline_->has_every_key;
  const bool is_string = info.dtype == v1::DATA_TYPE_STRING;
  key.comparable = is_string == (key.baseline->type == KeyBaseline::Type::kStrings);
  if (key.comparable && is_string) GroupStrings(key);
  if (key.comparable) key.numbers = Rounded(key.baseline->numbers, info.dtype);
  if (info.dtype == v1::DATA_TYPE_INT64) key.is_like_id = AreLikeIds(key.numbers);
  if (key.is_like_id || !key.groups.empty()) key.frequent = frequent_++;
  key.first_slot = bins_;
  key.first_count_bin = key.first_slot + kSlots;
  key.first_value_bin = key.first_count_bin + 2 * key.baseline->counts.size() + 1;
  bins_ = key.end_bin =
      key.first_value_bin + (is_string ? key.groups.size() : 2 * key.numbers.size() + 1);
}

Tally Comparison::NewTally(size_t max_new_keys) const {
  return {.max_new_keys = max_new_keys,
          .bins = std::vector<double>(bins_),
          .runs = std::vector<uint32_t>(bins_),
          .frequent = std::vector<FrequentValues>(frequent_),
          .new_keys = {},
          .bin_trails = std::vector<Tally::Trail>(keys_.size()),
          .value_trails = std::vector<Tally::Trail>(keys_.size())};
}

size_t Comparison::MemoryBytes() const {
  constexpr size_t kBytesPerEntry = 64;  // Of a hash table, at its emptiest.
  size_t bytes =
      sizeof(*this) + keys_.capacity() * sizeof(Key) + baseline_->keys.size() * kBytesPerEntry;
  for (const Key& key : keys_)
    bytes += key.numbers.capacity() * sizeof(Edge) + key.groups.capacity() * sizeof(StringGroup) +
             key.group_of.size() * kBytesPerEntry;
  return bytes;
}

size_t Comparison::TallyBytes(size_t max_new_keys) const {
  constexpr size_t kSectionsOfARecord = 2;
  constexpr size_t kBytesPerNewKey = Observation::kMaxNamedKeyBytes + 128;
  return sizeof(Tally) + bins_ * (sizeof(double) + sizeof(uint32_t)) +
         frequent_ * sizeof(FrequentValues) + 2 * keys_.size() * sizeof(Tally::Trail) +
         kSectionsOfARecord * max_new_keys * kBytesPerNewKey;
}

}  // namespace exparse

// Counts the commonest of any number of distinct strings, in bounded memory.

#ifndef EXPARSE_ANALYSIS_STATISTICS_TOP_COUNTS_H_
#define EXPARSE_ANALYSIS_STATISTICS_TOP_COUNTS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/statistics/archive.h"

namespace exparse {

// A map from strings to `Counted`, which has a member `count` and operator+=. When Trim finds it
// over its limits, it forgets the rarer half. So a count is never too high, and is exact until
// then.
template <typename Counted>
class TopCounts {
 public:
  using Entry = std::pair<const std::string, Counted>;

  // Valid until the next call.
  Counted& operator[](std::string_view key) {
    const auto [it, is_new] = map_.try_emplace(absl::string_view(key.data(), key.size()));
    bytes_ += is_new ? key.size() : 0;
    return it->second;
  }

  void Merge(const TopCounts& other) {
    for (const auto& [key, counted] : other.map_) (*this)[key] += counted;
    is_exact_ &= other.is_exact_;
  }

  // `max_bytes` is of the strings alone.
  void Trim(size_t max_entries, size_t max_bytes = SIZE_MAX) {
    while (map_.size() > max_entries || bytes_ > max_bytes) {
      std::vector<const Entry*> entries = Entries();
      const auto kept = static_cast<ptrdiff_t>(std::min(max_entries, entries.size()) / 2);
      std::ranges::nth_element(entries, entries.begin() + kept, Before);
      entries.resize(static_cast<size_t>(kept));
      TopCounts rest;
      for (const Entry* entry : entries) rest[entry->first] = entry->second;
      rest.is_exact_ = false;
      *this = std::move(rest);
    }
  }

  // In any order.
  auto begin() const { return map_.begin(); }
  auto end() const { return map_.end(); }

  // The commonest first, and equals in order of their bytes.
  std::vector<const Entry*> Ranked() const {
    std::vector<const Entry*> ranked = Entries();
    std::ranges::sort(ranked, Before);
    return ranked;
  }

  bool is_exact() const { return is_exact_; }

  void Transfer(Archive& archive) {
    std::vector<std::pair<std::string, Counted>> entries(map_.begin(), map_.end());
    archive(entries, is_exact_);
    if (!archive.is_reading()) return;
    for (auto& [key, counted] : entries) (*this)[key] = std::move(counted);
  }

 private:
  static bool Before(const Entry* a, const Entry* b) {
    return a->second.count != b->second.count ? a->second.count > b->second.count
                                              : a->first < b->first;
  }

  std::vector<const Entry*> Entries() const {
    std::vector<const Entry*> entries;
    entries.reserve(map_.size());
    for (const Entry& entry : map_) entries.push_back(&entry);
    return entries;
  }

  absl::flat_hash_map<std::string, Counted> map_;
  size_t bytes_ = 0;
  bool is_exact_ = true;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_STATISTICS_TOP_COUNTS_H_

// Counts the commonest of any number of distinct things, in bounded memory.

#ifndef EXPARSE_CORE_DRIFT_TOP_COUNTS_H_
#define EXPARSE_CORE_DRIFT_TOP_COUNTS_H_

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace exparse {

// A map from strings to `Counted`, which has a member `count`. When it is full it forgets the rarer
// half. So a count is never too high, and is exact until then.
template <typename Counted>
class TopCounts {
 public:
  using Entry = std::pair<const std::string, Counted>;

  explicit TopCounts(size_t capacity) : capacity_(capacity) {}

  // Valid until the next call.
  Counted& operator[](std::string_view key) {
    const absl::string_view view(key.data(), key.size());
    if (const auto found = map_.find(view); found != map_.end()) return found->second;
    if (map_.size() == capacity_) {
      const std::vector<const Entry*> ranked = Ranked();
      for (size_t i = capacity_ / 2; i < ranked.size(); ++i)
        map_.erase(map_.find(ranked[i]->first));
      is_exact_ = false;
    }
    return map_[view];
  }

  // The commonest first, and equals in order of their bytes.
  std::vector<const Entry*> Ranked() const {
    std::vector<const Entry*> ranked;
    ranked.reserve(map_.size());
    for (const Entry& entry : map_) ranked.push_back(&entry);
    std::sort(ranked.begin(), ranked.end(), [](const Entry* a, const Entry* b) {
      return a->second.count != b->second.count ? a->second.count > b->second.count
                                                : a->first < b->first;
    });
    return ranked;
  }

  bool is_exact() const { return is_exact_; }

 private:
  size_t capacity_;
  absl::flat_hash_map<std::string, Counted> map_;
  bool is_exact_ = true;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_DRIFT_TOP_COUNTS_H_

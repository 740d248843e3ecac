// Turns strings into their positions in a vocabulary, and hashes unknown words into buckets.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/types/span.h"
#include "core/columns/elements.h"
#include "core/config/canonical.h"
#include "core/steps/fingerprint.h"
#include "core/steps/step.h"
#include "core/steps/word_table.h"

namespace exparse {
namespace {

class VocabularyStep final : public Step {
 public:
  VocabularyStep(const v1::FeatureSpec& spec, Meter& meter)
      : Step(v1::DATA_TYPE_INT64),
        words_(VocabularyOf(spec), meter),
        buckets_(static_cast<uint64_t>(spec.oov_buckets())),
        first_word_(spec.oov_first() ? spec.oov_buckets() : 0),
        first_bucket_(spec.oov_first() ? 0 : VocabularyOf(spec).size()) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& counts,
             Meter& meter) const override {
    static_assert(WordTable::kShortBytes <= kSlack);
    // A group's slots are all prefetched before any is read, so that their cache misses overlap.
    constexpr size_t kGroup = 32;
    std::array<WordTable::Key, kGroup> keys;
    std::array<size_t, kGroup> starts;
    const absl::Span<const StringRef> strings = AsStrings(elements);
    auto* ids = reinterpret_cast<int64_t*>(out);
    for (size_t done = 0; done < strings.size(); done += kGroup) {
      const absl::Span<const StringRef> group = strings.subspan(done, kGroup);
      for (const StringRef& later : strings.subspan(done + group.size(), kGroup))
        __builtin_prefetch(later.data);
      for (size_t i = 0; i < group.size(); ++i) {
        keys[i] = words_.KeyOf({group[i].data, group[i].size});
        starts[i] = words_.Start(keys[i], group[i].size);
      }
      size_t bytes = 0;
      size_t unknown = 0;
      for (size_t i = 0; i < group.size(); ++i) {
        const std::string_view word(group[i].data, group[i].size);
        const uint32_t position = words_.Find(word, keys[i], starts[i]);
        ids[done + i] = position != WordTable::kAbsent ? first_word_ + position : BucketOf(word);
        unknown += position == WordTable::kAbsent ? 1 : 0;
        bytes += word.size();
      }
      counts.out_of_vocabulary += unknown;
      if (!meter.Spend(group.size() * 2 * Meter::kStep + bytes / 4)) return false;
    }
    return true;
  }

 private:
  int64_t BucketOf(std::string_view word) const {
    if (buckets_ <= 1) return buckets_ == 0 ? -1 : first_bucket_;
    return first_bucket_ + static_cast<int64_t>(Fingerprint64(word) % buckets_);
  }

  WordTable words_;
  uint64_t buckets_;
  int64_t first_word_;
  int64_t first_bucket_;
};

}  // namespace

const StepKind kVocabularyStep = {
    HasVocabulary,
    [](const v1::FeatureSpec& spec) {
      return sizeof(VocabularyStep) +
             WordTable::BytesFor(static_cast<size_t>(VocabularyOf(spec).size()));
    },
    [](const v1::FeatureSpec& spec, Meter& meter) -> std::unique_ptr<const Step> {
      return std::make_unique<VocabularyStep>(spec, meter);
    }};

}  // namespace exparse

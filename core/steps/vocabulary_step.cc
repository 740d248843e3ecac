// Turns words into their positions in a vocabulary, and puts unknown words into buckets.

#include <type_traits>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "core/steps/step.h"
#include "core/steps/vocabulary.h"
#include "core/steps/words.h"

namespace exparse {
namespace {

template <typename Word>
class VocabularyStep final : public Step {
 public:
  explicit VocabularyStep(const StepSpec& given)
      : Step(v1::DATA_TYPE_INT64),
        vocabulary_(*given.vocabulary),
        hash_(given.spec),
        mask_(given.spec),
        follows_keras_(given.spec.oov_first()),
        buckets_(given.spec.oov_buckets()),
        first_word_(follows_keras_ ? mask_.ids() + buckets_ : 0),
        first_bucket_(follows_keras_ ? mask_.ids() : std::ssize(vocabulary_)) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& counts,
             Meter& meter) const override {
    auto* const ids = reinterpret_cast<int64_t*>(out);
    const absl::Span<const Word> words = WordsIn<Word>(elements);
    return FindEach(words, meter, [&, first_word = first_word_](size_t i, uint32_t position) {
      if (position != Vocabulary::kAbsent) {
        ids[i] = first_word + position;
      } else if (mask_.Is(ValueOf(words[i]))) {
        ids[i] = 0;
      } else {
        ids[i] = BucketOf(ValueOf(words[i]));
        ++counts.out_of_vocabulary;
      }
    });
  }

  bool may_refuse() const override { return follows_keras_ && buckets_ == 0; }

  bool Accepts(std::string_view elements, Meter& meter) const override {
    bool all_known = true;
    const absl::Span<const Word> words = WordsIn<Word>(elements);
    const auto check = [&](size_t i, uint32_t position) {
      all_known &= position != Vocabulary::kAbsent || mask_.Is(ValueOf(words[i]));
    };
    return FindEach(words, meter, check) && all_known;
  }

 private:
  // Calls found(index, position) for each word in order.
  template <typename Found>
  bool FindEach(absl::Span<const Word> words, Meter& meter, Found found) const {
    static_assert(Vocabulary::kKeyBytes <= kSlack);
    constexpr size_t kGroup = 32;
    std::array<Vocabulary::Lookup, kGroup> lookups;
    for (size_t done = 0; done < words.size(); done += kGroup) {
      const absl::Span<const Word> group = words.subspan(done, kGroup);
      for (const Word& later : words.subspan(done + group.size(), kGroup))
        __builtin_prefetch(BytesOf(later));
      size_t work = 0;
      for (size_t i = 0; i < group.size(); ++i) {
        lookups[i] = vocabulary_.Start(ValueOf(group[i]));
        work += WorkFor(group[i]);
      }
      for (size_t i = 0; i < group.size(); ++i)
        found(done + i, vocabulary_.Finish(lookups[i], ValueOf(group[i])));
      if (!meter.Spend(work)) return false;
    }
    return true;
  }

  template <typename Value>
  int64_t BucketOf(Value word) const {
    if (buckets_ <= 1) return buckets_ == 0 ? -1 : first_bucket_;
    if constexpr (std::is_integral_v<Value>) {
      const int64_t remainder = word % buckets_;
      if (follows_keras_) return first_bucket_ + (remainder < 0 ? remainder + buckets_ : remainder);
    }
    return first_bucket_ + static_cast<int64_t>(hash_(word) % static_cast<uint64_t>(buckets_));
  }

  const Vocabulary& vocabulary_;
  WordHash hash_;
  Mask mask_;
  bool follows_keras_;
  int64_t buckets_;
  int64_t first_word_;
  int64_t first_bucket_;
};

}  // namespace

const StepKind kVocabularyStep = {[](const StepSpec& given) { return given.vocabulary != nullptr; },
                                  MakeForWords<VocabularyStep>};

}  // namespace exparse

// Turns words into buckets, as tf.strings.to_hash_bucket_fast and Keras's Hashing do.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/types/span.h"
#include "core/base/modulus.h"
#include "core/steps/step.h"
#include "core/steps/words.h"

namespace exparse {
namespace {

// Writes reduce(word, hash(its text)) for each word. A group goes through each stage before the
// next, since short loops overlap better, and a load stalls on digits that were only just written.
template <typename Word, typename Hash, typename Reduce>
bool HashEach(std::string_view elements, char* out, Meter& meter, Hash hash, Reduce reduce) {
  constexpr size_t kGroup = 64;
  constexpr bool kHasDigits = std::is_integral_v<Word>;
  std::array<Digits, kGroup> digits;
  std::array<size_t, kGroup> sizes;
  const absl::Span<const Word> words = WordsIn<Word>(elements);
  for (size_t done = 0; done < words.size(); done += kGroup) {
    const absl::Span<const Word> group = words.subspan(done, kGroup);
    uint64_t* const ids = reinterpret_cast<uint64_t*>(out) + done;
    size_t work = 0;
    for (size_t i = 0; i < group.size(); ++i) {
      __builtin_prefetch(BytesOf(group[i]));
      work += WorkFor(group[i]);
      if constexpr (kHasDigits) sizes[i] = WriteDigits(group[i], digits[i]);
    }
    if (!meter.Spend(work)) return false;
    for (size_t i = 0; i < group.size(); ++i) {
      if constexpr (kHasDigits) {
        ids[i] = hash(std::string_view(digits[i].data(), sizes[i]));
      } else {
        ids[i] = hash(ValueOf(group[i]));
      }
    }
    for (size_t i = 0; i < group.size(); ++i) ids[i] = reduce(ValueOf(group[i]), ids[i]);
  }
  return true;
}

template <typename Word>
class HashStep final : public Step {
 public:
  explicit HashStep(const StepSpec& given)
      : Step(v1::DATA_TYPE_INT64),
        hash_(given.spec),
        mask_(given.spec),
        // A single bucket serves the mask and all other words.
        first_bucket_(given.spec.hash_buckets() > 1 ? static_cast<uint64_t>(mask_.ids()) : 0),
        buckets_(static_cast<uint64_t>(given.spec.hash_buckets()) - first_bucket_) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& /*counts*/,
             Meter& meter) const override {
    return HashEach<Word>(elements, out, meter, hash_, [*this](auto word, uint64_t hash) {
      return mask_.Is(word) ? 0 : first_bucket_ + buckets_.RemainderOf(hash);
    });
  }

 private:
  WordHash hash_;
  Mask mask_;
  uint64_t first_bucket_;
  Modulus buckets_;
};

class FingerprintStep final : public Step {
 public:
  FingerprintStep() : Step(v1::DATA_TYPE_INT64) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& /*counts*/,
             Meter& meter) const override {
    return HashEach<StringRef>(elements, out, meter, Fingerprint64,
                               [](auto, uint64_t hash) { return hash; });
  }
};

}  // namespace

const StepKind kHashStep = {[](const StepSpec& given) { return given.spec.has_hash_buckets(); },
                            MakeForWords<HashStep>};

std::unique_ptr<const Step> MakeFingerprintStep() { return std::make_unique<FingerprintStep>(); }

}  // namespace exparse

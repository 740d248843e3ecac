// Turns strings into buckets, as tf.strings.to_hash_bucket_fast does.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/types/span.h"
#include "core/columns/elements.h"
#include "core/steps/fingerprint.h"
#include "core/steps/step.h"

namespace exparse {
namespace {

class HashStep final : public Step {
 public:
  explicit HashStep(int64_t buckets)
      : Step(v1::DATA_TYPE_INT64), buckets_(static_cast<uint64_t>(buckets)) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& /*counts*/,
             Meter& meter) const override {
    constexpr size_t kAhead = 32;  // By now the records may have left the cache.
    const absl::Span<const StringRef> strings = AsStrings(elements);
    auto* ids = reinterpret_cast<uint64_t*>(out);
    for (size_t i = 0; i < strings.size(); ++i) {
      if (i + kAhead < strings.size()) __builtin_prefetch(strings[i + kAhead].data);
      if (!meter.Spend(2 * Meter::kStep + strings[i].size / 4)) return false;
      ids[i] = Fingerprint64({strings[i].data, strings[i].size}) % buckets_;
    }
    return true;
  }

 private:
  uint64_t buckets_;
};

}  // namespace

const StepKind kHashStep = {[](const v1::FeatureSpec& spec) { return spec.has_hash_buckets(); },
                            [](const v1::FeatureSpec&) { return sizeof(HashStep); },
                            [](const v1::FeatureSpec& spec, Meter&) -> std::unique_ptr<const Step> {
                              return std::make_unique<HashStep>(spec.hash_buckets());
                            }};

}  // namespace exparse

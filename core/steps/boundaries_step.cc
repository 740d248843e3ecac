// Turns numbers into buckets, as TensorFlow's Bucketize and Keras's Discretization do.

#include <type_traits>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>
#include <vector>

#include "core/steps/step.h"

namespace exparse {
namespace {

template <typename Number>
class BoundariesStep final : public Step {
 public:
  explicit BoundariesStep(const v1::FeatureSpec& spec)
      : Step(v1::DATA_TYPE_INT64),
        boundaries_(spec.boundaries().begin(), spec.boundaries().end()) {}

  bool Apply(std::string_view elements, char* out, FeatureCounts& /*counts*/,
             Meter& meter) const override {
    const auto* const numbers = reinterpret_cast<const Number*>(elements.data());
    auto* const ids = reinterpret_cast<int64_t*>(out);
    return meter.InSlices(elements.size() / sizeof(Number), 2 * Meter::kStep,
                          [&](size_t first, size_t end) {
                            for (size_t i = first; i < end; ++i)
                              ids[i] = BucketOf(static_cast<Compared>(numbers[i]));
                          });
  }

 private:
  // TensorFlow compares an integer with the boundaries as a float32.
  using Compared = std::conditional_t<std::is_same_v<Number, double>, double, float>;

  // A binary search with no branch on the value. NaN is below no boundary, so it ends up last.
  int64_t BucketOf(Compared number) const {
    // TensorFlow's threads take a subnormal number for zero.
    number = std::abs(number) < std::numeric_limits<Compared>::min() ? 0 : number;
    size_t below = 0;
    for (size_t count = boundaries_.size(); count > 1; count -= count / 2)
      below += static_cast<size_t>(!(number < boundaries_[below + count / 2 - 1])) * (count / 2);
    return static_cast<int64_t>(below) + (number < boundaries_[below] ? 0 : 1);
  }

  std::vector<float> boundaries_;
};

}  // namespace

const StepKind kBoundariesStep = {
    [](const StepSpec& given) { return !given.spec.boundaries().empty(); },
    [](const StepSpec& given) {
      return VisitNumeric(given.dtype, [&]<typename Number>(Number) -> std::unique_ptr<const Step> {
        return std::make_unique<BoundariesStep<Number>>(given.spec);
      });
    }};

}  // namespace exparse

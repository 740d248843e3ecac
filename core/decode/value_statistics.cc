#include "core/decode/value_statistics.h"

#include <cmath>

#include "core/decode/wire.h"

namespace exparse {

void ObserveValues(DType dtype, std::string_view values, const Program::Range& range,
                   FeatureCounts& counts, FeatureMoments* moments) {
  FeatureMoments seen;
  VisitNumeric(dtype, [&]<typename T>(T) {
    // Rounded like the values, or a float32 0.1 would lie outside [0, 0.1].
    const auto round = [&](double bound) {
      return IsFloating(dtype) ? static_cast<double>(static_cast<T>(bound)) : bound;
    };
    const double low = round(range.min);
    const double high = round(range.max);
    for (size_t at = 0; at < values.size(); at += sizeof(T)) {
      const auto value = static_cast<double>(wire::Load<T>(values.data() + at));
      if (value < low || value > high) ++counts.out_of_range;
      if (std::isfinite(value)) {
        ++seen.count;
        seen.sum += value;
        seen.sum_of_squares += value * value;
      } else {
        ++(std::isnan(value) ? counts.nan : counts.infinite);
      }
    }
  });
  if (moments != nullptr) *moments += seen;
}

}  // namespace exparse

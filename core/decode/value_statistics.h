// Statistics that depend on the values themselves.

#ifndef EXPARSE_CORE_DECODE_VALUE_STATISTICS_H_
#define EXPARSE_CORE_DECODE_VALUE_STATISTICS_H_

#include <string_view>

#include "core/compile/program.h"
#include "core/result.h"

namespace exparse {

// Counts the NaNs and infinities among `values`, numbers of `dtype` that were
// read from records, and adds the rest to `moments` unless that is null.
void ObserveValues(DType dtype, std::string_view values, const Program::Range& range,
                   FeatureCounts& counts, FeatureMoments* moments);

}  // namespace exparse

#endif  // EXPARSE_CORE_DECODE_VALUE_STATISTICS_H_

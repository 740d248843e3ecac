// Checks a hashed cross, and gives it its canonical form.

#ifndef EXPARSE_CORE_CONFIG_CROSS_OPTIONS_H_
#define EXPARSE_CORE_CONFIG_CROSS_OPTIONS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/base/allowance.h"
#include "core/config/canonical.h"

namespace exparse {

// `normalize` does for one spec all that is not particular to crosses.
absl::Status NormalizeCross(v1::Section section, v1::FeatureSpec& spec,
                            absl::FunctionRef<absl::Status(v1::FeatureSpec&)> normalize,
                            Allowance& allowance);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_CROSS_OPTIONS_H_

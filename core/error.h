// Structured errors. Every failing absl::Status in exparse carries a v1::Error.

#ifndef EXPARSE_CORE_ERROR_H_
#define EXPARSE_CORE_ERROR_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "exparse/v1/error.pb.h"

// Returns from the calling function if `expression`, an absl::Status, failed.
#define EXPARSE_RETURN_IF_ERROR(expression)                   \
  do {                                                        \
    if (absl::Status status_ = (expression); !status_.ok()) { \
      return status_;                                         \
    }                                                         \
  } while (false)

namespace exparse {

// A status with the error's code and message, and the error attached.
absl::Status ToStatus(const v1::Error& error);

// The error attached to `status`, or one made from its code and message.
v1::Error ErrorOf(const absl::Status& status);

// The reason of that error. Cheap for a status that is OK.
v1::Reason ErrorReason(const absl::Status& status);

// A status with the code that belongs to `reason`.
absl::Status Refusal(v1::Reason reason, const std::string& message);

// Names the feature at fault: whole where it can be, since callers look features up by the name.
void SetFeature(v1::Error& error, std::string_view name);

// REASON_INVALID_CONFIG, for a config's feature.
absl::Status FeatureError(const std::string& feature, const std::string& cause);

// In these two, `limit` names the bound that was met, for the field v1::Error::limit. Core's own
// are named after the members of ParseOptions.

// REASON_LIMIT: "<what> is over the limit of <bound>".
absl::Status LimitError(std::string_view limit, std::string_view what, uint64_t bound);

// REASON_OVERLOADED: "<what>; try again".
absl::Status OverloadError(std::string_view limit, std::string_view what);

// "malformed" for REASON_MALFORMED, and so on.
std::string ReasonName(v1::Reason reason);

}  // namespace exparse

#endif  // EXPARSE_CORE_ERROR_H_

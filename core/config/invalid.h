// The error for a config that makes no sense.

#ifndef EXPARSE_CORE_CONFIG_INVALID_H_
#define EXPARSE_CORE_CONFIG_INVALID_H_

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/error.h"

namespace exparse {

template <typename... Parts>
absl::Status InvalidConfig(const Parts&... parts) {
  return Refusal(v1::REASON_INVALID_CONFIG, absl::StrCat(parts...));
}

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_INVALID_H_

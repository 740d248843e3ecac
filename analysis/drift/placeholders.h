// The values that programs write when they have none. They can lie amid a feature's real values,
// where no bin would show them.

#ifndef EXPARSE_ANALYSIS_DRIFT_PLACEHOLDERS_H_
#define EXPARSE_ANALYSIS_DRIFT_PLACEHOLDERS_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "absl/strings/match.h"

namespace exparse {

// Baselines store how many numbers were these, so the set may not change.
inline bool IsPlaceholder(double number) {
  const double size = std::abs(number);
  return number == -1 || size == 999 || size == 9999 || size == 99999;
}

inline bool IsPlaceholder(std::string_view string) {
  constexpr std::array<absl::string_view, 9> kWords = {"null",      "none",    "nil", "nan", "n/a",
                                                       "undefined", "unknown", "\\n", "-1"};
  return std::ranges::any_of(kWords, [&](auto word) {
    return string.size() == word.size() &&
           absl::EqualsIgnoreCase({string.data(), string.size()}, word);
  });
}

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DRIFT_PLACEHOLDERS_H_

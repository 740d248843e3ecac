// What a caller gives in place of a config: a name, an ID, or NAME@ID.

#ifndef EXPARSE_SERVICE_CONFIGS_CONFIG_REFERENCE_H_
#define EXPARSE_SERVICE_CONFIGS_CONFIG_REFERENCE_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace exparse {

inline constexpr size_t kIdDigits = 64;
// This many digits of an ID are shown, and are enough to pin a version.
inline constexpr size_t kShortIdDigits = 12;

bool IsConfigId(std::string_view text);

struct PinnedName {
  std::string name;
  std::string digits;  // In lower case. There may be too few or too many for an ID.
};

// Nothing unless the text ends in @ and hexadecimal digits.
std::optional<PinnedName> SplitPinnedName(const std::string& text);

// The reference as a log or a page may show it. Whoever knows a client's whole ID can read its
// config, so the digits of one are cut short.
std::string ShownReference(const std::string& text);

}  // namespace exparse

#endif  // EXPARSE_SERVICE_CONFIGS_CONFIG_REFERENCE_H_

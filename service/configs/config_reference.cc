#include "service/configs/config_reference.h"

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace exparse {
namespace {

// Where the hexadecimal digits at the end of `text` start.
size_t StartOfDigits(std::string_view text) {
  return text.find_last_not_of("0123456789abcdefABCDEF") + 1;
}

}  // namespace

bool IsConfigId(std::string_view text) {
  return text.size() == kIdDigits && StartOfDigits(text) == 0;
}

std::optional<PinnedName> SplitPinnedName(const std::string& text) {
  const size_t start = StartOfDigits(text);
  if (start == 0 || text[start - 1] != '@') return std::nullopt;
  return PinnedName{text.substr(0, start - 1), absl::AsciiStrToLower(text.substr(start))};
}

std::string ShownReference(const std::string& text) {
  constexpr size_t kMostDigits = 2 * kShortIdDigits;
  std::string shown;
  size_t digits = 0;
  for (const char c : text) {
    digits = absl::ascii_isxdigit(c) ? digits + 1 : 0;
    if (digits <= kMostDigits) shown += c;
    if (digits == kMostDigits + 1)
      shown.replace(shown.size() - (kMostDigits - kShortIdDigits), kMostDigits, "...");
  }
  return Quote(shown);
}

}  // namespace exparse

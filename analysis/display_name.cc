#include "analysis/display_name.h"

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace exparse {

std::string DisplayName(const std::string& name) {
  const std::string quoted = Quote(name);
  return !name.empty() && quoted == '"' + name + '"' && name.find(' ') == std::string::npos
             ? name
             : quoted;
}

std::string DisplayName(const std::string& name, v1::Section section) {
  if (section == v1::SECTION_FEATURES) return DisplayName(name);
  return DisplayName(name) + (section == v1::SECTION_FEATURE_LISTS ? " (list)" : " (item)");
}

}  // namespace exparse

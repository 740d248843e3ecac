#include "io/record_place.h"

#include <climits>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace exparse {

std::string PrintableName(const std::string& name) { return Printable(Abridge(name, PATH_MAX)); }

std::string RecordPlace::ToString() const {
  return absl::StrCat(PrintableName(file), ": record ", number);
}

std::string RecordPlace::Describe(const v1::Error& error) const {
  const size_t after_index = error.message().find_first_of(",:");
  if (!error.has_record_index() || after_index == std::string::npos)
    return ToString() + ": " + error.message();
  return ToString() + error.message().substr(after_index);
}

}  // namespace exparse

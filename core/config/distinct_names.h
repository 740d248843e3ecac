// Gives the features of all sections names in one namespace.

#ifndef EXPARSE_CORE_CONFIG_DISTINCT_NAMES_H_
#define EXPARSE_CORE_CONFIG_DISTINCT_NAMES_H_

#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/config/canonical.h"

namespace exparse {

class DistinctNames {
 public:
  // A name that is taken gets its section's before it, as in "feature_lists/clicks".
  std::string Take(v1::Section section, std::string name) {
    while (!taken_.insert(name).second)
      name = absl::StrCat(SectionField(section)->name(), "/", name);
    return name;
  }

 private:
  absl::flat_hash_set<std::string> taken_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_DISTINCT_NAMES_H_

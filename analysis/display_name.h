// Names features in reports.

#ifndef EXPARSE_ANALYSIS_DISPLAY_NAME_H_
#define EXPARSE_ANALYSIS_DISPLAY_NAME_H_

#include <string>

#include "exparse/v1/tensor.pb.h"

namespace exparse {

// A name as it is if that is safe to read on a terminal, and else quoted.
std::string DisplayName(const std::string& name);

// The same, with "(list)" or "(item)" after it if it is of those sections.
std::string DisplayName(const std::string& name, v1::Section section);

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_DISPLAY_NAME_H_

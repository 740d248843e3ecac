// Text in columns.

#ifndef EXPARSE_CLI_TABLE_H_
#define EXPARSE_CLI_TABLE_H_

#include <string>
#include <vector>

#include "exparse/v1/tensor.pb.h"

namespace exparse {

using Table = std::vector<std::vector<std::string>>;

// Left-aligned, a line per row.
std::string FormatTable(const Table& rows);

// A name as it is if that is safe to read on a terminal, and else quoted.
std::string DisplayName(const std::string& name);

// The same, with "(list)" or "(item)" after it if it is of those sections.
std::string DisplayName(const std::string& name, v1::Section section);

}  // namespace exparse

#endif  // EXPARSE_CLI_TABLE_H_

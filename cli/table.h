// Text in columns.

#ifndef EXPARSE_CLI_TABLE_H_
#define EXPARSE_CLI_TABLE_H_

#include <string>
#include <vector>

namespace exparse {

using Table = std::vector<std::vector<std::string>>;

// Left-aligned, a line per row.
std::string FormatTable(const Table& rows);

// A name as it is if that is safe to read on a terminal, and else quoted.
std::string DisplayName(const std::string& name);

}  // namespace exparse

#endif  // EXPARSE_CLI_TABLE_H_

// Text in columns.

#ifndef EXPARSE_CLI_TABLE_H_
#define EXPARSE_CLI_TABLE_H_

#include <string>
#include <vector>

#include "analysis/display_name.h"
#include "exparse/v1/tensor.pb.h"

namespace exparse {

using Table = std::vector<std::vector<std::string>>;

// Left-aligned, a line per row.
std::string FormatTable(const Table& rows);

}  // namespace exparse

#endif  // EXPARSE_CLI_TABLE_H_

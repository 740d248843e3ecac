// Reads the whole of a file that configures the parser.

#ifndef EXPARSE_CORE_CONFIG_READ_FILE_H_
#define EXPARSE_CORE_CONFIG_READ_FILE_H_

#include <array>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/allowance.h"

namespace exparse {

inline constexpr size_t kMaxFileBytes = size_t{1} << 30;
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// How the names of config files end, in lower case. A binary one is a TFX schema.
inline constexpr std::array<std::string_view, 4> kTextConfigExtensions = {".json", ".pbtxt",
                                                                          ".txtpb", ".textproto"};
inline constexpr std::array<std::string_view, 2> kBinaryConfigExtensions = {".pb", ".binpb"};

// Is told the path of each file that a config file names, before that is opened. It may be empty.
using FileWatcher = std::function<void(const std::string& path)>;

// It must be under 1 GiB. A failure of the file is INVALID_ARGUMENT, with just the cause.
absl::StatusOr<std::string> ReadWholeFile(const std::string& path, Meter& meter);

}  // namespace exparse

#endif  // EXPARSE_CORE_CONFIG_READ_FILE_H_

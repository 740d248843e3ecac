// Writes a small file whole or not at all.

#ifndef EXPARSE_IO_REPLACE_FILE_H_
#define EXPARSE_IO_REPLACE_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace exparse {

// A reader sees either the old content or the new. The file keeps its mode, and its owner where
// that is allowed. A pipe or a device is written in place. The calling thread holds signals back
// while a draft exists, so none is left behind unless another thread takes the signal.
absl::Status ReplaceFile(const std::string& path, std::string_view bytes);

}  // namespace exparse

#endif  // EXPARSE_IO_REPLACE_FILE_H_

#include "core/config/read_file.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace exparse {

absl::StatusOr<std::string> ReadWholeFile(const std::string& path, Meter& meter) {
  std::ifstream file(path, std::ios::binary);
  if (std::error_code ignored; !file || std::filesystem::is_directory(path, ignored))
    return absl::InvalidArgumentError(std::strerror(file ? EISDIR : errno));
  // In steps, since a pipe has no size to ask for.
  std::string text;
  while (file) {
    if (text.size() >= kMaxFileBytes)
      return absl::InvalidArgumentError("the file must be under 1 GiB");
    const size_t size = text.size();
    const size_t step = std::max<size_t>(size, 4096);
    if (!meter.Spend(step) || !meter.allowance().Take(step)) return WhyStopped(meter.allowance());
    text.resize(size + step);
    file.read(&text[size], static_cast<std::streamsize>(step));
    text.resize(size + static_cast<size_t>(file.gcount()));
  }
  if (file.bad()) return absl::InvalidArgumentError(std::strerror(errno));
  return text;
}

}  // namespace exparse

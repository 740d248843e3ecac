// Where the bytes of a TFRecord file come from.

#ifndef EXPARSE_IO_SOURCE_H_
#define EXPARSE_IO_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <optional>
#include "absl/status/statusor.h"

namespace exparse {

// Asked now and then during long work, from any thread that does it. True ends that work.
using ShouldStop = std::function<bool()>;

// An open file, for one thread at a time.
class ByteReader {
 public:
  virtual ~ByteReader() = default;

  // Reads up to `size` bytes from `position` on. It gives none only at the end.
  virtual absl::StatusOr<size_t> Read(uint64_t position, char* out, size_t size) = 0;
};

// The start of a file: up to so many records, each of which starts within so many bytes.
struct Head {
  uint64_t records = UINT64_MAX;
  uint64_t bytes = UINT64_MAX;
};

struct Source {
  std::string name;
  // Quick, and thread-safe. A file that cannot be opened fails its first read. `stop` outlives
  // the reader.
  std::function<std::unique_ptr<ByteReader>(const ShouldStop& stop)> open;
  bool can_reread = true;  // False for a pipe.
  // As it was when the file was found. A read that ends sooner fails, since the file would
  // otherwise pass for one with fewer records.
  std::optional<uint64_t> size = {};
  Head head = {};  // Reading ends after it, as if the file did.
};

// Opens the source. With `exact`, a file that has grown past its size fails too.
std::unique_ptr<ByteReader> OpenChecked(const Source& source, bool exact, const ShouldStop& stop);

// A file or a pipe. "-" is standard input.
Source PathSource(const std::string& path);

}  // namespace exparse

#endif  // EXPARSE_IO_SOURCE_H_

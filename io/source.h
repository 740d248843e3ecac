// Where the bytes of a TFRecord file come from.

#ifndef EXPARSE_IO_SOURCE_H_
#define EXPARSE_IO_SOURCE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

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
  bool checks_rest = false;  // What follows is read too, but only so that its faults are found.
};

// Bytes that something else keeps alive.
struct HeldBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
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
  // How many records it has, if that is known. A read that finds another number fails.
  std::optional<uint64_t> records = {};
  uint64_t skip = 0;  // So many of its first records are passed over.
  Head head = {};     // Reading ends after it, as if the file did.

  // A remote file may have this too, which reads any range in one request, from any thread. It
  // gives fewer bytes than `size` only at the end of the file.
  std::function<absl::StatusOr<HeldBytes>(uint64_t position, size_t size)> read_range = {};
  size_t requests_at_once = 1;  // How many of those its server should be given.

  // How many records a read gives, by `records`, `skip` and `head`.
  uint64_t SelectedRecords() const { return std::min(records.value_or(0), head.records) - skip; }
};

// Opens the source. With `exact`, a file that has grown past its size fails too.
std::unique_ptr<ByteReader> OpenChecked(const Source& source, bool exact, const ShouldStop& stop);

// A file or a pipe. "-" is standard input.
Source PathSource(const std::string& path);

}  // namespace exparse

#endif  // EXPARSE_IO_SOURCE_H_

// Tells how a file is compressed, and inflates it.

#ifndef EXPARSE_IO_COMPRESSION_H_
#define EXPARSE_IO_COMPRESSION_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "io/source.h"

namespace exparse {

// Enough of a file's start to tell its compression.
inline constexpr size_t kBytesToTellCompression = 16;

enum class Compression { kNone, kGzip, kZlib };

// Fails for a compression or a file format that is known but not supported, and names it.
absl::StatusOr<Compression> CompressionOf(std::string_view start);

// The inflated bytes of `file`, of which `start` has already been read. It reads forward only. It
// gives all that comes before any damage, and fails the read after that.
std::unique_ptr<ByteReader> Inflate(std::unique_ptr<ByteReader> file, std::string_view start,
                                    Compression compression, const ShouldStop& stop);

}  // namespace exparse

#endif  // EXPARSE_IO_COMPRESSION_H_

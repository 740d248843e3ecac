// Where the bytes of a file go.

#ifndef EXPARSE_IO_BYTE_WRITER_H_
#define EXPARSE_IO_BYTE_WRITER_H_

#include <string_view>

#include "absl/status/status.h"

namespace exparse {

class ByteWriter {
 public:
  virtual ~ByteWriter() = default;

  // Appends all of `bytes`.
  virtual absl::Status Write(std::string_view bytes) = 0;
};

}  // namespace exparse

#endif  // EXPARSE_IO_BYTE_WRITER_H_

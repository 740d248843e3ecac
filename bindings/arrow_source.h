// Arrow data from any library, by way of the PyCapsule interface.

#ifndef EXPARSE_BINDINGS_ARROW_SOURCE_H_
#define EXPARSE_BINDINGS_ARROW_SOURCE_H_

#include <cerrno>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "bindings/interpreter.h"
#include "core/columns/arrow_interface.h"

namespace exparse::bindings {

// It owns the arrays. Make and destroy it with the GIL.
class ArrowSource {
 public:
  // Reads all that `object` gives by `__arrow_c_array__`, or else by `__arrow_c_stream__`.
  static std::unique_ptr<ArrowSource> Read(nb::handle object);

  ArrowSource() = default;
  ArrowSource(const ArrowSource&) = delete;
  ArrowSource& operator=(const ArrowSource&) = delete;
  ~ArrowSource();

  const ArrowSchema& schema() const { return schema_; }
  absl::Span<const ArrowArray> chunks() const { return chunks_; }

 private:
  // Returns errno, or 0.
  int Drain(ArrowArrayStream& stream);

  ArrowSchema schema_{};
  std::vector<ArrowArray> chunks_;
};

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_ARROW_SOURCE_H_

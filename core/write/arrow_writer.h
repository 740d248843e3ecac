// Describes columns to Arrow through its C data interface, without copying them.

#ifndef EXPARSE_CORE_WRITE_ARROW_WRITER_H_
#define EXPARSE_CORE_WRITE_ARROW_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "core/columns/arrow_interface.h"
#include "core/dtype.h"

namespace exparse {

// A column whose values are contiguous and whose levels have offsets for every row.
struct ArrowColumn {
  struct List {
    const char* offsets;
    size_t rows;
    bool is_large;  // The offsets are int64, and not int32.
  };

  DType dtype;
  absl::InlinedVector<int64_t, 4> shape;  // Of the values. Later sizes become fixed-size lists.
  const char* data;
  const int32_t* string_offsets;
  absl::InlinedVector<List, 2> lists;  // The innermost comes first.
};

// A struct array with one child for each column. What a consumer takes from it outlives it.
class ArrowExport {
 public:
  // `validity` is null, or a bitmap with a bit for each row of the longest column. With `utf8`,
  // strings are declared to be text. `owner` keeps all that memory alive.
  ArrowExport(absl::Span<const ArrowColumn> columns, const char* validity, bool utf8,
              std::shared_ptr<const void> owner);
  ArrowExport(const ArrowExport&) = delete;
  ArrowExport& operator=(const ArrowExport&) = delete;
  ~ArrowExport();

  // Two exports have the same signature exactly if they have the same schema.
  const std::string& signature() const { return signature_; }
  // True if all columns have the same number of rows. Otherwise the struct has the fewest.
  bool is_rectangular() const { return is_rectangular_; }
  ArrowArray* array() { return &array_; }
  ArrowSchema* schema();

 private:
  // The format of each array, from the inside out, with a comma after each.
  std::string signature_;
  bool is_rectangular_ = true;
  ArrowArray array_{};
  ArrowSchema schema_{};
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_ARROW_WRITER_H_

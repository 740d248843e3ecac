// Describes columns to Arrow through its C data interface, without copying them. Only bools are
// copied, since Arrow packs those as bits.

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
  // A bit for each row of an array, which is 0 if the row is null.
  struct Validity {
    const char* bits = nullptr;  // Null if every row is valid.
    int64_t nulls = 0;           // -1 asks the consumer to count them.
  };
  struct List {
    const char* offsets;
    size_t rows;
    bool is_large;  // The offsets are int64, and not int32.
    Validity validity = {};
  };

  DType dtype = v1::DATA_TYPE_UNSPECIFIED;
  bool is_text = false;                   // Its strings are declared to be UTF-8.
  absl::InlinedVector<int64_t, 4> shape;  // Of the values. Later sizes become fixed-size lists.
  const char* data = nullptr;
  const int32_t* string_offsets = nullptr;
  Validity validity;                   // Of the first dimension of the values.
  absl::InlinedVector<List, 2> lists;  // The innermost comes first.
};

// A struct array with one child for each column. What a consumer takes from it outlives it.
class ArrowExport {
 public:
  // `owner` keeps the columns' memory alive.
  ArrowExport(absl::Span<const ArrowColumn> columns, std::shared_ptr<const void> owner);
  ArrowExport(const ArrowExport&) = delete;
  ArrowExport& operator=(const ArrowExport&) = delete;
  ~ArrowExport();

  // Two exports have the same signature exactly if they have the same schema.
  const std::string& signature() const { return signature_; }
  // True if all columns have the same number of rows. Otherwise the struct has the fewest.
  bool is_rectangular() const { return is_rectangular_; }
  ArrowArray* array() { return &array_; }
  // `names` are those of the columns, or none. They count only when the schema is made, which is at
  // the first call and after a consumer has taken it.
  ArrowSchema* schema(absl::Span<const std::string> names = {});

 private:
  // The format of each array, from the inside out, with a comma after each.
  std::string signature_;
  bool is_rectangular_ = true;
  ArrowArray array_{};
  ArrowSchema schema_{};
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_ARROW_WRITER_H_

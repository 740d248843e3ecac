// Reads Arrow arrays as a column to encode.

#ifndef EXPARSE_CORE_ENCODE_ARROW_READER_H_
#define EXPARSE_CORE_ENCODE_ARROW_READER_H_

#include <array>
#include <cstddef>
#include <new>
#include <string_view>

#include "absl/status/status.h"
#include "core/columns/arrow_interface.h"
#include "core/columns/column_storage.h"
#include "core/encoder.h"

namespace exparse {

// It takes numbers, booleans, strings and binary, in any of Arrow's layouts for lists and with or
// without a dictionary. A null row is one that the column lacks. Fixed-size lists inside a list are
// flattened. The arrays must outlive the column, and so must the reader. Its methods throw
// std::bad_alloc.
class ArrowReader {
 public:
  ArrowReader(std::string_view name, bool is_feature_list)
      : name_(name), depth_(is_feature_list ? 2 : 1) {}

  // Adds `count` rows of `array`, from `first` on. All arrays must have the same schema.
  absl::Status Add(const ArrowSchema& schema, const ArrowArray& array, size_t first, size_t count);
  NamedColumn Finish();

 private:
  class Selection;

  absl::Status AddLevel(size_t depth, Selection& selection);
  absl::Status AddValues(Selection& selection);
  absl::InlinedVector<Level, 2> Levels() const;

  std::string_view name_;
  size_t depth_;
  DType dtype_ = v1::DATA_TYPE_UNSPECIFIED;
  size_t block_ = 1;
  std::array<size_t, 3> rows_{};  // In each level, and then the children of the last.
  bool has_lists_ = true;         // In the last level.
  ColumnStorage storage_;
  absl::InlinedVector<std::string_view, 1> numbers_;  // They are copied only if there are several.
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ENCODE_ARROW_READER_H_

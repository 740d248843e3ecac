// Reads Python's own values as a column to encode.

#ifndef EXPARSE_BINDINGS_OBJECT_COLUMN_H_
#define EXPARSE_BINDINGS_OBJECT_COLUMN_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "bindings/interpreter.h"
#include "core/columns/column_storage.h"
#include "core/encoder.h"

namespace exparse::bindings {

// Raises ConversionError for a refusal of the encoder, and otherwise the status's own exception.
[[noreturn]] void RaiseEncodingError(const absl::Status& status);

// All its values must be of one kind: integers, floats or strings. Its methods need the GIL, and
// the column that it gives does not.
class ObjectColumn {
 public:
  ObjectColumn(std::string_view name, bool is_feature_list)
      : name_(name), is_feature_list_(is_feature_list) {}

  // Rows must come in rising order. One that is left out, or is None, lacks the feature.
  void Add(size_t row, nb::handle cell);
  NamedColumn Finish(size_t rows) const;

 private:
  // Gives a built-in value, None or a plain array for `value`, or refuses it.
  nb::object Plain(nb::handle value) const;
  void AddSteps(nb::handle cell);
  // Adds a value or a list of them as the row `unit` of the last level.
  void AddUnit(size_t unit, nb::handle cell);
  void AddArray(nb::handle array);
  void AddElement(nb::handle value);
  // Returns false unless `value` is a built-in number or string.
  bool AddBuiltIn(nb::handle value);
  template <typename T>
  T* Extend(size_t count);
  [[noreturn]] void Refuse(const std::string& cause) const;

  std::string_view name_;
  bool is_feature_list_;
  size_t row_ = 0;
  size_t values_ = 0;
  // It is int64, float64 or string. An empty array only suggests it, until there is a value.
  DType dtype_ = v1::DATA_TYPE_UNSPECIFIED;
  ColumnStorage storage_;
  std::vector<nb::object> strings_;  // What the values view.
  Allowance unlimited_;
};

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_OBJECT_COLUMN_H_

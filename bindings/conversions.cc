#include "bindings/conversions.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nanobind/stl/unique_ptr.h>
#include "absl/types/span.h"
#include "bindings/arrays.h"
#include "core/base/saturating.h"
#include "core/write/arrow_writer.h"
#include "core/write/padded_writer.h"
#include "core/write/sparse_indices.h"
#include "core/write/value_writer.h"

namespace exparse::bindings {
namespace {

nb::object StringObjects(nb::handle strings, const std::optional<std::string>& errors) {
  const ArrayView view = ViewArray(strings, v1::DATA_TYPE_STRING);
  nb::object objects = NewObjectArray(view.shape);
  const absl::Span<PyObject*> out = ViewArray(objects).as<PyObject*>();
  std::string_view last;
  for (size_t i = 0; i < out.size(); ++i) {
    const std::string_view string(
        view.content.data() + view.string_offsets[i],
        static_cast<size_t>(view.string_offsets[i + 1] - view.string_offsets[i]));
    // Padding and categories repeat, and one object can stand for a whole run.
    if (i > 0 && string == last) {
      out[i] = Py_NewRef(out[i - 1]);
      continue;
    }
    last = string;
    out[i] =
        Checked(errors ? PyUnicode_DecodeUTF8(string.data(), std::ssize(string), errors->c_str())
                       : PyBytes_FromStringAndSize(string.data(), std::ssize(string)))
            .release()
            .ptr();
  }
  return objects;
}

nb::object DecodeObjects(nb::handle objects, const char* errors) {
  const ArrayView view = ViewArray(objects);
  if (!nb::cast<bool>(objects.attr("dtype").attr("hasobject")))
    throw nb::type_error("the array must be of objects");
  nb::object decoded = NewObjectArray(view.shape);
  PyObject** out = ViewArray(decoded).as<PyObject*>().data();
  for (PyObject* item : view.as<PyObject*>())
    *out++ = PyBytes_Check(item)
                 ? Checked(PyUnicode_DecodeUTF8(PyBytes_AS_STRING(item), Py_SIZE(item), errors))
                       .release()
                       .ptr()
                 : Py_NewRef(item);
  return decoded;
}

// Users can make tensors of their own, so nothing about row splits is taken on trust.
template <typename T>
absl::Span<const T> CheckedSplits(const ArrayView& array, size_t children) {
  const absl::Span<const T> splits = array.as<const T>();
  if (splits.empty() || splits[0] != 0 || !std::ranges::is_sorted(splits) ||
      std::cmp_not_equal(splits.back(), children))
    throw nb::value_error("row splits must rise from 0 to the number of values");
  return splits;
}

size_t RowsOf(const ArrayView& values) {
  return values.shape.empty() ? 1 : static_cast<size_t>(values.shape[0]);
}

nb::object SplitList(const nb::list& items, nb::handle array) {
  const auto splits = CheckedSplits<int64_t>(ViewArray(array, v1::DATA_TYPE_INT64), items.size());
  nb::object rows = Checked(PyList_New(std::ssize(splits) - 1));
  for (size_t row = 0; row + 1 < splits.size(); ++row)
    PyList_SET_ITEM(
        rows.ptr(), row,
        Checked(PyList_GetSlice(items.ptr(), splits[row], splits[row + 1])).release().ptr());
  return rows;
}

nb::object RowSplits(nb::handle indices, const std::vector<int64_t>& dims, nb::handle starts) {
  const ArrayView matrix = ViewArray(indices, v1::DATA_TYPE_INT64);
  if (matrix.shape.size() != 2 || matrix.shape[1] != std::ssize(dims) + 1)
    throw nb::value_error("the indices do not fit the dense shape");
  const SparseRows rows{dims, starts.is_none()
                                  ? absl::Span<const int64_t>()
                                  : ViewArray(starts, v1::DATA_TYPE_INT64).as<const int64_t>()};
  nb::object splits =
      NewArray(v1::DATA_TYPE_INT64, {static_cast<int64_t>(SaturatingAdd(rows.count(), 1))});
  return ReadRowSplits(matrix.as<const int64_t>(), rows, ViewArray(splits).as<int64_t>())
             ? splits
             : nb::none();
}

nb::object Pad(nb::handle array, const std::vector<nb::handle>& splits,
               const std::vector<size_t>& widths, nb::handle filler) {
  const ArrayView values = ViewArray(array);
  const std::string_view fill = ViewArray(filler).content;
  if (values.shape.empty() || splits.empty() || splits.size() != widths.size() ||
      fill.size() != values.item_bytes)
    throw nb::value_error("the values, row splits and fill do not fit each other");
  Column column{.width = values.item_bytes, .values = values.content};
  column.levels.resize(splits.size());
  for (size_t level = splits.size(), children = RowsOf(values); level-- > 0;) {
    column.levels[level] =
        Level::Of(CheckedSplits<int64_t>(ViewArray(splits[level], v1::DATA_TYPE_INT64), children));
    if (column.levels[level].Longest() > widths[level])
      throw nb::value_error("a row is longer than the dense shape allows");
    children = column.levels[level].rows;
  }
  std::vector<int64_t> shape = {static_cast<int64_t>(column.levels[0].rows)};
  shape.insert(shape.end(), widths.begin(), widths.end());
  for (const int64_t dim : absl::MakeSpan(values.shape).subspan(1))
    column.block *= static_cast<size_t>(shape.emplace_back(dim));
  nb::object dense = NewArrayLike(array, shape);
  char* const out = ViewArray(dense).as<char>().data();
  WithoutGil([&] {
    Allowance unlimited;
    Meter meter(unlimited);
    NumberWriter writer(column, fill, out, meter);
    return WritePadded(column, widths, writer, meter);
  });
  return dense;
}

}  // namespace

std::unique_ptr<ArrowExport> ExportArrow(const nb::list& listed, nb::handle validity, bool utf8) {
  std::vector<ArrowColumn> columns;
  columns.reserve(listed.size());
  const std::string_view bitmap =
      validity.is_none() ? std::string_view() : ViewArray(validity, v1::DATA_TYPE_UINT8).content;
  for (const nb::handle item : listed) {
    const bool is_pair = PyTuple_Check(item.ptr());
    const ArrayView values = ViewArray(is_pair ? nb::cast<nb::tuple>(item)[0].ptr() : item.ptr());
    if (values.dtype == v1::DATA_TYPE_UNSPECIFIED)
      throw nb::type_error("a tensor must be of numbers or strings");
    ArrowColumn& column = columns.emplace_back();
    column.dtype = values.dtype;
    column.is_text = utf8;
    column.shape = values.shape;
    column.data = values.content.data();
    column.string_offsets = values.string_offsets.data();
    const auto splits = is_pair ? nb::cast<nb::tuple>(item[1]) : nb::tuple();
    size_t rows = RowsOf(values);
    for (size_t level = splits.size(); level-- > 0;) {
      const ArrayView offsets = ViewArray(splits[level]);
      const bool is_large = offsets.dtype != v1::DATA_TYPE_INT32;
      rows =
          (is_large
               ? CheckedSplits<int64_t>(ViewArray(splits[level], v1::DATA_TYPE_INT64), rows).size()
               : CheckedSplits<int32_t>(offsets, rows).size()) -
          1;
      column.lists.push_back({offsets.content.data(), rows, is_large});
    }
    if (validity.is_none()) continue;
    if (rows > 8 * bitmap.size())
      throw nb::value_error("a tensor has more rows than its result has records");
    (column.lists.empty() ? column.validity : column.lists.back().validity) =
        ArrowColumn::Validity{bitmap.data(), -1};
  }
  return std::make_unique<ArrowExport>(columns, Share(nb::make_tuple(listed, validity)));
}

void DefineConversions(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("string_objects", StringObjects, "strings"_a, "errors"_a.none());
  module.def("decode_objects", DecodeObjects, "objects"_a, "errors"_a);
  module.def("split_list", SplitList, "items"_a, "splits"_a);
  module.def("row_splits", RowSplits, "indices"_a, "dims"_a, "starts"_a.none());
  module.def("pad", Pad, "values"_a, "splits"_a, "widths"_a, "fill"_a);
  module.def("export_arrow", ExportArrow, "columns"_a, "validity"_a.none(), "utf8"_a);
  nb::class_<ArrowExport>(module, "ArrowExport")
      .def_prop_ro("is_rectangular", &ArrowExport::is_rectangular)
      .def_prop_ro("signature", &ArrowExport::signature)
      .def_prop_ro("array_address",
                   [](ArrowExport& self) { return reinterpret_cast<uintptr_t>(self.array()); })
      .def_prop_ro("schema_address",
                   [](ArrowExport& self) { return reinterpret_cast<uintptr_t>(self.schema()); });
}

}  // namespace exparse::bindings

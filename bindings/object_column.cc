#include "bindings/object_column.h"

#include <type_traits>

#include <algorithm>
#include <cstdint>
#include <new>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "bindings/arrays.h"
#include "core/base/text.h"
#include "core/encode/refusal.h"
#include "core/error.h"

namespace exparse::bindings {
namespace {

bool IsSequence(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

bool IsBuiltInValue(nb::handle value) {
  PyObject* const object = value.ptr();
  return PyLong_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object) ||
         PyFloat_Check(object);
}

// Calls visit(item) for each item of a list or a tuple, which `visit` may change.
template <typename Visitor>
void ForEachItem(nb::handle sequence, Visitor visit) {
  for (Py_ssize_t i = 0; i < Py_SIZE(sequence.ptr()); ++i)
    visit(nb::borrow(PySequence_Fast_GET_ITEM(sequence.ptr(), i)));
}

const char* KindOf(DType dtype) {
  return dtype == v1::DATA_TYPE_STRING  ? "strings"
         : dtype == v1::DATA_TYPE_INT64 ? "integers"
                                        : "floats";
}

void Require(bool allocated) {
  if (!allocated) throw std::bad_alloc();
}

}  // namespace

void RaiseEncodingError(const absl::Status& status) {
  const v1::Error error = ErrorOf(status);
  if (!error.has_feature()) Raise(status);
  const nb::object exception = nb::module_::import_("exparse.errors")
                                   .attr("ConversionError")(nb::str(error.message().c_str()));
  exception.attr("feature") = nb::str(error.feature().data(), error.feature().size());
  if (error.has_record_index()) exception.attr("index") = error.record_index();
  Raise(exception);
}

void ObjectColumn::Refuse(const std::string& cause) const {
  RaiseEncodingError(CannotEncode(name_, row_, cause));
}

template <typename T>
T* ObjectColumn::Extend(size_t count) {
  DType dtype = v1::DATA_TYPE_STRING;
  if constexpr (!std::is_same_v<T, StringRef>) dtype = DTypeOf<T>();
  if (values_ == 0) dtype_ = dtype;
  if (dtype != dtype_ && count > 0)
    Refuse(absl::StrCat("it mixes ", KindOf(dtype_), " with ", KindOf(dtype),
                        ", but a feature has one type"));
  values_ += count;
  T* const out = storage_.values.Extend<T>(count, unlimited_);
  Require(out != nullptr);
  return out;
}

nb::object ObjectColumn::Plain(nb::handle value) const {
  if (value.is_none() || IsBuiltInValue(value) || IsSequence(value) || IsPlainArray(value))
    return nb::borrow(value);
  if (nb::object number = NumberOf(value)) return number;
  static const nb::handle plain =
      nb::object(nb::module_::import_("exparse.encoding.columns").attr("plain_value")).release();
  nb::object converted = plain(value);
  if (converted.ptr() != Py_NotImplemented) return converted;
  const nb::object type = nb::hasattr(value, "dtype") ? nb::object(value.attr("dtype"))
                                                      : nb::object(value.type().attr("__name__"));
  Refuse(Unstorable("of the type " + Quote(nb::str(type).c_str())));
}

bool ObjectColumn::AddBuiltIn(nb::handle value) {
  PyObject* const object = value.ptr();
  if (PyLong_Check(object)) {
    int overflow = 0;
    *Extend<int64_t>(1) = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0) Refuse(kOutsideInt64);
  } else if (PyUnicode_Check(object) || PyBytes_Check(object)) {
    Py_ssize_t size = PyBytes_Check(object) ? Py_SIZE(object) : 0;
    const char* const data =
        PyBytes_Check(object) ? PyBytes_AS_STRING(object) : PyUnicode_AsUTF8AndSize(object, &size);
    if (data == nullptr) {
      PyErr_Clear();
      Refuse("the text has a lone surrogate, which UTF-8 cannot hold");
    }
    strings_.push_back(nb::borrow(value));
    *Extend<StringRef>(1) = {data, static_cast<size_t>(size)};
  } else if (PyFloat_Check(object)) {
    *Extend<double>(1) = PyFloat_AS_DOUBLE(object);
  } else {
    return false;
  }
  return true;
}

void ObjectColumn::AddElement(nb::handle value) {
  if (AddBuiltIn(value)) return;
  const nb::object plain = Plain(value);
  if (AddBuiltIn(plain)) return;
  if (plain.is_none()) Refuse(kNullInList);
  if (IsSequence(plain) || !ViewArray(plain).shape.empty()) Refuse(kListInList);
  if (!AddBuiltIn(plain.attr("item")())) Refuse(kListInList);
}

void ObjectColumn::AddArray(nb::handle array) {
  const ArrayView view = ViewArray(array);
  if (view.dtype == v1::DATA_TYPE_UNSPECIFIED) {
    if (view.content.empty()) Extend<StringRef>(0);
    ForEachItem(array.attr("ravel")().attr("tolist")(), [&](nb::handle item) { AddElement(item); });
    return;
  }
  VisitNumeric(view.dtype, [&]<typename T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const absl::Span<const T> values = view.as<const T>();
    if constexpr (std::is_same_v<T, uint64_t>) {
      if (!std::ranges::all_of(values, std::in_range<int64_t, T>)) Refuse(kOutsideInt64);
    }
    std::ranges::transform(values, Extend<Wide>(values.size()),
                           [](T value) { return static_cast<Wide>(value); });
  });
}

void ObjectColumn::AddUnit(size_t unit, nb::handle cell) {
  const size_t before = values_;
  if (!AddBuiltIn(cell)) {
    const nb::object plain = Plain(cell);
    if (plain.is_none()) return;
    if (IsSequence(plain)) {
      ForEachItem(plain, [&](nb::handle item) { AddElement(item); });
    } else if (!AddBuiltIn(plain)) {
      AddArray(plain);
    }
  }
  Require(storage_.levels[is_feature_list_ ? 1 : 0].AddRow(unit, values_ - before, unlimited_));
}

void ObjectColumn::AddSteps(nb::handle cell) {
  nb::object steps = Plain(cell);
  if (steps.is_none()) return;
  if (!IsSequence(steps)) {
    if (IsBuiltInValue(steps) || ViewArray(steps).shape.empty()) Refuse(kNotSteps);
    steps = Checked(PySequence_List(steps.ptr()));
  }
  const size_t first = storage_.levels[0].children();
  size_t count = 0;
  ForEachItem(steps, [&](nb::handle step) { AddUnit(first + count++, step); });
  Require(storage_.levels[0].AddRow(row_, count, unlimited_));
}

void ObjectColumn::Add(size_t row, nb::handle cell) {
  row_ = row;
  is_feature_list_ ? AddSteps(cell) : AddUnit(row, cell);
}

NamedColumn ObjectColumn::Finish(size_t rows) const {
  NamedColumn named{name_, dtype_, {WidthOf(dtype_), storage_.values.view()}};
  named.column.levels = {storage_.levels[0].View(rows)};
  if (is_feature_list_)
    named.column.levels.push_back(storage_.levels[1].View(storage_.levels[0].children()));
  return named;
}

}  // namespace exparse::bindings

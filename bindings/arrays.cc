#include "bindings/arrays.h"

// Nanobind's own arrays reach NumPy through its Python API, at ten times the cost.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include "core/base/allowance.h"
#include "core/base/saturating.h"

namespace exparse::bindings {
namespace {

// They last as long as the process.
struct ArrayTypes {
  std::array<PyArray_Descr*, v1::DataType_ARRAYSIZE> dtypes = {};
  PyTypeObject* string_array = nullptr;
  std::array<PyObject*, 4> string_slots = {};
} types;

template <typename T>
nb::object Owning(T value) {
  auto owned = std::make_unique<T>(std::move(value));
  nb::capsule owner(owned.get(), [](void* p) noexcept { delete static_cast<T*>(p); });
  std::ignore = owned.release();
  return owner;
}

class ArrayMaker {
 public:
  // The arrays keep `owner` alive. All strings are in `buffer`, whose arrays are writable or not.
  ArrayMaker(nb::object owner, std::string_view buffer, bool writable)
      : buffer_(buffer), writable_(writable), owner_(std::move(owner)) {}

  nb::object MakeAll(absl::Span<const Tensor> tensors) {
    nb::object arrays = Checked(PyList_New(std::ssize(tensors)));
    for (Py_ssize_t i = 0; const Tensor& tensor : tensors)
      PyList_SET_ITEM(arrays.ptr(), i++, Make(tensor).release().ptr());
    return arrays;
  }

  // Slicing one view of the buffer is quicker than making several.
  nb::object MemoryView(std::string_view bytes) {
    if (!whole_.is_valid()) {
      const nb::object array =
          Numbers(v1::DATA_TYPE_UINT8, {static_cast<int64_t>(buffer_.size())}, buffer_.data());
      whole_ = Checked(PyMemoryView_FromObject(array.ptr()));
    }
    const Py_ssize_t start = bytes.empty() ? 0 : bytes.data() - buffer_.data();
    return Checked(PySequence_GetSlice(whole_.ptr(), start, start + std::ssize(bytes)));
  }

 private:
  nb::object Make(const Tensor& tensor) {
    if (tensor.info->dtype != v1::DATA_TYPE_STRING)
      return Numbers(tensor.info->dtype, tensor.shape, tensor.content.data());
    const nb::object shape = Checked(PyTuple_New(std::ssize(tensor.shape)));
    for (Py_ssize_t i = 0; const int64_t dim : tensor.shape)
      PyTuple_SET_ITEM(shape.ptr(), i++, nb::int_(dim).release().ptr());
    const std::array<nb::object, 4> slots = {
        shape,
        Numbers(v1::DATA_TYPE_INT32, {static_cast<int64_t>(tensor.size() + 1)},
                tensor.string_offsets),
        MemoryView(tensor.content), nb::none()};
    // Its __init__ would cost as much as all of this.
    nb::object strings = Checked(types.string_array->tp_alloc(types.string_array, 0));
    for (size_t i = 0; i < slots.size(); ++i) nb::setattr(strings, types.string_slots[i], slots[i]);
    return strings;
  }

  nb::object Numbers(DType dtype, absl::Span<const int64_t> shape, const void* data) {
    PyArray_Descr* descriptor = types.dtypes[dtype];
    Py_INCREF(descriptor);
    const bool in_buffer =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(buffer_.data()) <=
        buffer_.size();
    const int flags = in_buffer && !writable_ ? NPY_ARRAY_CARRAY_RO : NPY_ARRAY_CARRAY;
    nb::object array = Checked(PyArray_NewFromDescr(
        &PyArray_Type, descriptor, static_cast<int>(shape.size()), shape.data(), nullptr,
        const_cast<void*>(data), data != nullptr ? flags : 0, nullptr));
    if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                              owner_.inc_ref().ptr()) < 0) {
      throw nb::python_error();
    }
    return array;
  }

  std::string_view buffer_;
  bool writable_;
  nb::object owner_;
  nb::object whole_;
};

nb::object Empty(PyArray_Descr* descriptor, absl::Span<const int64_t> shape) {
  Py_INCREF(descriptor);
  return Checked(PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(shape.size()),
                                      shape.data(), nullptr, nullptr, 0, nullptr));
}

template <typename T>
nb::object CopyOf(const std::vector<T>& values, DType dtype) {
  nb::object array = NewArray(dtype, {std::ssize(values)});
  std::ranges::copy(values, ViewArray(array).as<T>().data());
  return array;
}

DType TypeOfArray(PyArrayObject* array) {
  for (size_t dtype = 0; dtype < types.dtypes.size(); ++dtype) {
    const PyArray_Descr* known = types.dtypes[dtype];
    if (known != nullptr && known->kind == PyArray_DESCR(array)->kind &&
        PyArray_ISNOTSWAPPED(array) &&
        std::cmp_equal(SizeOf(static_cast<DType>(dtype)), PyArray_ITEMSIZE(array))) {
      return static_cast<DType>(dtype);
    }
  }
  return v1::DATA_TYPE_UNSPECIFIED;
}

ArrayView ViewStrings(nb::handle strings) {
  ArrayView view;
  view.dtype = v1::DATA_TYPE_STRING;
  size_t count = 1;
  for (const nb::handle dim : strings.attr("shape"))
    count *= static_cast<size_t>(view.shape.emplace_back(nb::cast<int64_t>(dim)));
  view.content = HeldBuffer(strings.attr("data")).view();
  view.string_offsets = ViewArray(strings.attr("offsets"), v1::DATA_TYPE_INT32).as<const int32_t>();
  const absl::Span<const int32_t> offsets = view.string_offsets;
  if (offsets.size() != count + 1 || offsets.empty() || offsets[0] < 0 ||
      !std::ranges::is_sorted(offsets) || std::cmp_greater(offsets.back(), view.content.size()))
    throw nb::value_error("the strings' offsets do not fit their shape and data");
  return view;
}

}  // namespace

void ImportArrayTypes() {
  if (_import_array() < 0) throw nb::python_error();
  for (int dtype = 1; dtype < v1::DataType_ARRAYSIZE; ++dtype) {
    if (v1::DataType_IsValid(dtype) && dtype != v1::DATA_TYPE_STRING &&
        PyArray_DescrConverter(nb::str(DTypeName(static_cast<DType>(dtype)).c_str()).ptr(),
                               &types.dtypes[static_cast<size_t>(dtype)]) != NPY_SUCCEED) {
      throw nb::python_error();
    }
  }
  nb::object string_array = nb::module_::import_("exparse.results.tensors").attr("StringArray");
  types.string_array = reinterpret_cast<PyTypeObject*>(string_array.release().ptr());
  for (size_t i = 0; const char* name : {"shape", "offsets", "data", "_objects"})
    types.string_slots[i++] = Checked(PyUnicode_InternFromString(name)).release().ptr();
}

nb::object TakeArrays(Result& result) {
  const std::string_view strings = result.storage[1].view();
  return ArrayMaker(Owning(std::move(result.storage)), strings, /*writable=*/true)
      .MakeAll(result.tensors);
}

nb::object DetailsOf(const Result& result, const ParseOptions& options,
                     absl::Span<const RecordPlace> places) {
  if (!options.statistics && !options.skip_bad_records) return nb::none();
  nb::list errors;
  for (size_t i = 0; i < result.refusals.errors.size(); ++i)
    errors.append(ToException(result.refusals.errors[i], places.empty() ? nullptr : &places[i]));
  nb::object counts = nb::none();
  if (options.statistics)
    counts = nb::make_tuple(CopyOf(result.statistics.features_per_record, v1::DATA_TYPE_UINT32),
                            CopyOf(result.statistics.values_per_record, v1::DATA_TYPE_UINT32));
  return nb::make_tuple(
      options.skip_bad_records ? CopyOf(result.valid, v1::DATA_TYPE_UINT8) : nb::none(), errors,
      counts);
}

ArrayView ViewArray(nb::handle object) {
  if (Py_TYPE(object.ptr()) == types.string_array) return ViewStrings(object);
  auto* const array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (!PyArray_Check(object.ptr()) || !PyArray_IS_C_CONTIGUOUS(array) || !PyArray_ISALIGNED(array))
    throw nb::type_error("a tensor must be a contiguous NumPy array or a StringArray");
  size_t bytes = static_cast<size_t>(PyArray_ITEMSIZE(array));
  ArrayView view{TypeOfArray(array),
                 bytes,
                 {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
                 {},
                 {}};
  for (const int64_t dim : view.shape) bytes *= static_cast<size_t>(dim);
  view.content = {PyArray_BYTES(array), bytes};
  return view;
}

ArrayView ViewArray(nb::handle array, DType dtype) {
  ArrayView view = ViewArray(array);
  if (view.dtype != dtype)
    throw nb::type_error(("an array must be of " + DTypeName(dtype)).c_str());
  return view;
}

bool IsPlainArray(nb::handle object) {
  auto* const array = reinterpret_cast<PyArrayObject*>(object.ptr());
  return PyArray_CheckExact(object.ptr()) && PyArray_IS_C_CONTIGUOUS(array) &&
         PyArray_ISALIGNED(array) &&
         (PyArray_ISOBJECT(array) || TypeOfArray(array) != v1::DATA_TYPE_UNSPECIFIED);
}

nb::object NumberOf(nb::handle scalar) {
  PyObject* const object = scalar.ptr();
  if (PyArray_IsScalar(object, Float) || PyArray_IsScalar(object, Half))
    return Checked(PyNumber_Float(object));
  const bool is_integer = PyArray_IsScalar(object, Integer) && !PyArray_IsScalar(object, Timedelta);
  return is_integer || PyArray_IsScalar(object, Bool) ? Checked(PyNumber_Long(object))
                                                      : nb::object();
}

nb::object TakeBytes(Buffer buffer, size_t slack) {
  std::fill_n(buffer.end(), slack, 0);
  const std::string_view bytes(buffer.data(), buffer.size() + slack);
  return ArrayMaker(Owning(std::move(buffer)), bytes, /*writable=*/false).MemoryView(bytes);
}

nb::object NewArray(DType dtype, absl::Span<const int64_t> shape) {
  return Empty(types.dtypes[dtype], shape);
}

nb::object NewArrayLike(nb::handle array, absl::Span<const int64_t> shape) {
  auto* const model = reinterpret_cast<PyArrayObject*>(array.ptr());
  auto bytes = static_cast<size_t>(PyArray_ITEMSIZE(model));
  for (const int64_t dim : shape) bytes = SaturatingMultiply(bytes, static_cast<size_t>(dim));
  // Pooled memory has no page faults to pay for. Where it cannot be had, NumPy says why.
  Allowance unlimited;
  Buffer memory;
  if (!memory.Reserve(bytes, unlimited)) return Empty(PyArray_DESCR(model), shape);
  Py_INCREF(PyArray_DESCR(model));
  nb::object made = Checked(
      PyArray_NewFromDescr(&PyArray_Type, PyArray_DESCR(model), static_cast<int>(shape.size()),
                           shape.data(), nullptr, memory.data(), NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(made.ptr()),
                            Owning(std::move(memory)).release().ptr()) < 0)
    throw nb::python_error();
  return made;
}

nb::object NewObjectArray(absl::Span<const int64_t> shape) {
  static PyArray_Descr* const objects = PyArray_DescrFromType(NPY_OBJECT);
  return Empty(objects, shape);
}

nb::tuple ToPython(Response response, nb::object viewed) {
  const nb::str config_id(response.message().config_id().data(),
                          response.message().config_id().size());
  const nb::bytes head = Bytes(response.head());
  const absl::Span<const Tensor> tensors = response.tensors();
  // They are read-only, like the arrays that NumPy makes of a response with no extension.
  const std::string_view buffer = response.buffer();
  ArrayMaker maker(Owning(std::pair(std::move(response), std::move(viewed))), buffer,
                   /*writable=*/false);
  return nb::make_tuple(maker.MakeAll(tensors), config_id, head);
}

}  // namespace exparse::bindings

#include "bindings/arrays.h"

// Nanobind's own arrays reach NumPy through its Python API, at ten times the cost.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <memory>
#include <utility>

#include "exparse/v1/service.pb.h"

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

  std::string_view buffer_;
  bool writable_;
  nb::object owner_;
  nb::object whole_;
};

v1::ParseResponse Identify(const Plan& plan) {
  v1::ParseResponse response;
  response.set_config_id(plan.id());
  response.set_kind(plan.config().kind());
  return response;
}

nb::object Details(const Result& result, bool with_statistics) {
  v1::ParseResponse response = Identify(*result.plan);
  response.mutable_valid()->assign(result.valid.begin(), result.valid.end());
  for (const v1::Error& error : result.refusals.errors) *response.add_record_errors() = error;
  if (with_statistics) {
    const Statistics& counts = result.statistics;
    v1::RecordStatistics& out = *response.mutable_statistics();
    out.mutable_features()->Add(counts.features_per_record.begin(),
                                counts.features_per_record.end());
    out.mutable_values()->Add(counts.values_per_record.begin(), counts.values_per_record.end());
  }
  return Bytes(response.SerializeAsString());
}

nb::object Outputs(const Result& result) {
  v1::ParseResponse response = Identify(*result.plan);
  for (const Tensor& tensor : result.tensors) {
    v1::Output& output = *response.add_outputs();
    output.set_name(tensor.info->name);
    output.set_feature(tensor.info->feature);
    output.set_section(tensor.info->section);
    output.set_role(tensor.info->role);
  }
  return Bytes(response.SerializeAsString());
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
  nb::object string_array = nb::module_::import_("exparse.tensors").attr("StringArray");
  types.string_array = reinterpret_cast<PyTypeObject*>(string_array.release().ptr());
  for (size_t i = 0; const char* name : {"shape", "offsets", "data", "_objects"})
    types.string_slots[i++] = Checked(PyUnicode_InternFromString(name)).release().ptr();
}

nb::tuple ToPython(Result& result, const ParseOptions& options, bool describe) {
  const std::string_view strings = result.storage[1].view();
  const nb::object arrays =
      ArrayMaker(Owning(std::move(result.storage)), strings, /*writable=*/true)
          .MakeAll(result.tensors);
  const bool has_details = options.statistics || options.skip_bad_records;
  return nb::make_tuple(arrays, has_details ? Details(result, options.statistics) : nb::none(),
                        describe ? Outputs(result) : nb::none());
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

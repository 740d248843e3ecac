// Passes tensors between C++ and NumPy, with no copy.

#ifndef EXPARSE_BINDINGS_ARRAYS_H_
#define EXPARSE_BINDINGS_ARRAYS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "bindings/interpreter.h"
#include "clients/cpp/response.h"
#include "core/parse_options.h"
#include "core/result.h"

namespace exparse::bindings {

// Call it once, before the rest.
void ImportArrayTypes();

// The result's arrays. They take its storage, and own it from then on.
nb::object TakeArrays(Result& result);
// `Details` in _native.pyi, or None if `options` asked for none. `places` are those of the errors,
// if the records came from files.
nb::object DetailsOf(const Result& result, const ParseOptions& options,
                     absl::Span<const RecordPlace> places = {});

// `Response` in _native.pyi. `viewed` is what holds the response's bytes, if it does not itself.
nb::tuple ToPython(Response response, nb::object viewed);

// A NumPy array of numbers or objects, or a StringArray. It is valid while that object lives.
struct ArrayView {
  DType dtype = v1::DATA_TYPE_UNSPECIFIED;  // Unspecified for a dtype that tensors do not have.
  size_t item_bytes = 0;
  absl::InlinedVector<int64_t, 4> shape;
  std::string_view content;
  absl::Span<const int32_t> string_offsets;  // They are checked to rise within `content`.

  template <typename T>
  absl::Span<T> as() const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the elements of an array of objects are pointers.
    return {reinterpret_cast<T*>(const_cast<char*>(content.data())), content.size() / sizeof(T)};
  }
};

// Raises TypeError unless the array is contiguous and aligned.
ArrayView ViewArray(nb::handle object);
// The same for an array that must be of this dtype.
ArrayView ViewArray(nb::handle array, DType dtype);

// True for what ViewArray takes of NumPy's own arrays: one that is contiguous and aligned, and
// whose elements are objects or have a tensor's dtype.
bool IsPlainArray(nb::handle object);
// The Python number for one of NumPy's booleans, integers or floats. Otherwise it is not valid.
nb::object NumberOf(nb::handle scalar);

// A read-only memoryview that owns the buffer. It has `slack` zeros after the bytes.
nb::object TakeBytes(Buffer buffer, size_t slack);

// New arrays. Numbers are uninitialized, and objects are null until they are set.
nb::object NewArray(DType dtype, absl::Span<const int64_t> shape);
nb::object NewArrayLike(nb::handle array, absl::Span<const int64_t> shape);
nb::object NewObjectArray(absl::Span<const int64_t> shape);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_ARRAYS_H_

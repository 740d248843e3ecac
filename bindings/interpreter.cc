#include "bindings/interpreter.h"

#include <nanobind/stl/string.h>

#include <optional>
#include <utility>

#include "core/base/threads.h"
#include "core/error.h"

namespace exparse::bindings {

std::string PathOf(nb::handle text) {
  return std::string(View(nb::borrow<nb::bytes>(Checked(PyUnicode_EncodeFSDefault(text.ptr())))));
}

nb::object PathToPython(const std::string& path) {
  return Checked(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

ThreadPool* SharedPool() {
  // It is never freed, since a child of fork has none of its threads to join.
  static ThreadPool* pool = nullptr;
  static pid_t owner = 0;
  if (std::exchange(owner, getpid()) != getpid()) pool = new ThreadPool(UsableCpus());
  return pool;
}

nb::object ToException(const v1::Error& error, const RecordPlace* place) {
  const nb::dict fields;
  if (place != nullptr) {
    fields["file"] = PathToPython(place->file);
    fields["record"] = place->number;
    fields["offset"] = place->offset;
  }
  const std::string bytes = error.SerializeAsString();
  return nb::module_::import_("exparse.errors")
      .attr("from_bytes")(nb::bytes(bytes.data(), bytes.size()), **fields);
}

void Raise(const nb::object& exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void Raise(const absl::Status& status) {
  const std::optional<RecordPlace> place = RecordPlace::AttachedTo(status);
  Raise(ToException(ErrorOf(status), place ? &*place : nullptr));
}

void Raise(const ReadError& error) {
  Raise(ToException(ErrorOf(absl::DataLossError(error.message)), &error.place));
}

}  // namespace exparse::bindings

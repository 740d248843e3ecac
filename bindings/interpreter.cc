#include "bindings/interpreter.h"

#include <nanobind/stl/string.h>

#include "core/error.h"

namespace exparse::bindings {

std::string PathOf(nb::handle text) {
  return std::string(View(nb::borrow<nb::bytes>(Checked(PyUnicode_EncodeFSDefault(text.ptr())))));
}

nb::object PathToPython(const std::string& path) {
  return Checked(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

nb::object ToException(const v1::Error& error, const RecordPlace* place) {
  const auto or_none = [](const std::string& text) {
    return text.empty() ? nb::none() : nb::cast(text);
  };
  const nb::dict fields;
  fields["feature"] = error.has_feature() ? nb::cast(error.feature()) : nb::none();
  fields["limit"] = or_none(error.limit());
  if (error.has_record_index()) {
    nb::list others;
    for (const std::string& name : error.other_features()) others.append(name);
    fields["index"] = error.record_index();
    fields["record_name"] = or_none(error.record_name());
    fields["found"] = error.found();
    fields["expected"] = error.expected();
    fields["hint"] = or_none(error.hint());
    fields["other_features"] = others;
  }
  if (place != nullptr) {
    fields["file"] = PathToPython(place->file);
    fields["record"] = place->number;
    fields["offset"] = place->offset;
  }
  return nb::module_::import_("exparse.errors")
      .attr("make")(error.code(), static_cast<int>(error.reason()), error.message(), **fields);
}

void Raise(const nb::object& exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

void Raise(const absl::Status& status) { Raise(ToException(ErrorOf(status))); }

void Raise(const ReadError& error) {
  Raise(ToException(ErrorOf(absl::DataLossError(error.message)), &error.place));
}

}  // namespace exparse::bindings

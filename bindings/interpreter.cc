#include "bindings/interpreter.h"

#include <nanobind/stl/string.h>

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "core/base/threads.h"
#include "core/error.h"
#include "io/draft_file.h"

namespace exparse::bindings {
namespace {

std::atomic<int> permits = 0;
std::atomic<bool> is_exiting = false;

}  // namespace

EntryPermit::EntryPermit() {
  ++permits;
  is_granted_ = !is_exiting;
}

EntryPermit::~EntryPermit() { --permits; }

void EntryPermit::RevokeAtExit() {
  pthread_atfork(nullptr, nullptr, [] { permits = 0; });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    is_exiting = true;
    // A holder that a stalled file keeps any longer is left to SurvivingExit.
    constexpr int kMostMilliseconds = 200;
    WithoutGil([] {
      for (int waited = 0; permits > 0 && waited < kMostMilliseconds; ++waited)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  }));
}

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

void RaiseWriteError(const absl::Status& status) {
  const nb::object error = nb::module_::import_("exparse.errors")
                               .attr("WriteError")(nb::str(ErrorOf(status).message().c_str()));
  if (ErrnoOf(status) != 0) error.attr("errno") = ErrnoOf(status);
  Raise(error);
}

void Raise(const ReadError& error) {
  Raise(ToException(ErrorOf(absl::DataLossError(error.message)), &error.place));
}

}  // namespace exparse::bindings

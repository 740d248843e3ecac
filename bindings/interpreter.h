// Safe ways to leave and enter the interpreter, and to fail.

#ifndef EXPARSE_BINDINGS_INTERPRETER_H_
#define EXPARSE_BINDINGS_INTERPRETER_H_

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "core/thread_pool.h"
#include "io/record_place.h"

namespace exparse::bindings {

namespace nb = nanobind;

// Calls a function of Python's that may take the GIL. While Python exits it ends any other thread
// that does so, by unwinding, and that would abort the process here. The thread waits instead.
template <typename Function>
auto SurvivingExit(Function function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

template <typename Function>
auto WithoutGil(Function function) {
  const absl::Cleanup restore = [thread = PyEval_SaveThread()] {
    SurvivingExit([thread] { PyEval_RestoreThread(thread); });
  };
  return function();
}

// For any thread.
template <typename Function>
auto WithGil(Function function) {
  const absl::Cleanup release = [state = SurvivingExit(PyGILState_Ensure)] {
    SurvivingExit([state] { PyGILState_Release(state); });
  };
  return function();
}

// A thread that Python does not own may enter the interpreter only while it holds one of these, and
// only if that is true. Python waits a moment for the holders before it ends, and admits no more.
class EntryPermit {
 public:
  // Call it once, when the module is imported.
  static void RevokeAtExit();

  EntryPermit();
  EntryPermit(const EntryPermit&) = delete;
  EntryPermit& operator=(const EntryPermit&) = delete;
  ~EntryPermit();

  explicit operator bool() const { return is_granted_; }

 private:
  bool is_granted_;
};

// Takes a Python object's bytes, and keeps them in place while it lives.
class HeldBuffer {
 public:
  explicit HeldBuffer(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_SIMPLE) < 0) throw nb::python_error();
  }
  HeldBuffer(const HeldBuffer&) = delete;
  HeldBuffer& operator=(const HeldBuffer&) = delete;
  ~HeldBuffer() { PyBuffer_Release(&buffer_); }

  std::string_view view() const {
    return {static_cast<const char*>(buffer_.buf), static_cast<size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_{};
};

// A reference that any thread may copy and drop.
using SharedObject = std::shared_ptr<PyObject>;

inline SharedObject Share(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (const EntryPermit permit; permit)
              WithGil([held] { SurvivingExit([held] { Py_DECREF(held); }); });
          }};
}

// Takes a new reference from the C API, or throws the error that it set.
inline nb::object Checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

inline std::string_view View(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes Bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// Paths are bytes here, and in Python are str with os.fsdecode's escapes.
std::string PathOf(nb::handle text);
nb::object PathToPython(const std::string& path);

// The helper threads of this process, started when they are first asked for. Call it with the GIL.
ThreadPool* SharedPool();

// The exparse.Error for this error. `place` is null unless it is in a file.
nb::object ToException(const v1::Error& error, const RecordPlace* place = nullptr);

[[noreturn]] void Raise(const nb::object& exception);
[[noreturn]] void Raise(const absl::Status& status);
[[noreturn]] void Raise(const ReadError& error);
// Raises exparse.WriteError, with the errno that the status has, if any.
[[noreturn]] void RaiseWriteError(const absl::Status& status);

}  // namespace exparse::bindings

#endif  // EXPARSE_BINDINGS_INTERPRETER_H_

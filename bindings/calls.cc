#include "bindings/calls.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/unique_ptr.h>

#include <deque>

#include "bindings/arrays.h"
#include "bindings/held_records.h"
#include "clients/cpp/request_pieces.h"
#include "clients/cpp/shared_memory.h"
#include "transport/piece_reader.h"

namespace exparse::bindings {
namespace {

SharedCall::Clock::time_point After(double seconds) {
  return SharedCall::Clock::now() + std::chrono::duration_cast<SharedCall::Clock::duration>(
                                        std::chrono::duration<double>(seconds));
}

nb::tuple ToPythonOrRaise(absl::StatusOr<Response> response, nb::object viewed) {
  if (!response.ok()) Raise(response.status());
  return ToPython(*std::move(response), std::move(viewed));
}

// A serialized request: `header`, and then the records.
nb::object FrameRequest(const nb::bytes& header, const nb::list& runs) {
  // Getting the GIL back may take milliseconds, where other threads are busy.
  constexpr size_t kWorthReleasingBytes = size_t{1} << 20;
  const HeldRecords records(runs);
  RequestPieces request(records.batch);
  request.pieces[0] = View(header);
  const size_t size = TotalBytes(request.pieces);
  nb::object message = Checked(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  const auto copy = [&, out = PyBytes_AS_STRING(message.ptr())] {
    PieceReader(request.pieces).Read(size, out);
  };
  size < kWorthReleasingBytes ? copy() : WithoutGil(copy);
  return message;
}

// A SharedCall, and the objects that its requests view. For one thread at a time.
class PythonCall {
 public:
  explicit PythonCall(std::unique_ptr<SharedCall> call) : call_(std::move(call)) {}

  void Send(const nb::bytes& header, const nb::list& records, std::optional<double> timeout) {
    if (call_ == nullptr) return;
    RequestPieces& request = held_.emplace_back(header, records).request;
    request.pieces[0] = View(header);
    WithoutGil([&] {
      call_->Send(std::move(request.pieces),
                  timeout ? After(*timeout) : SharedCall::Clock::time_point::max());
    });
  }

  void Flush() {
    if (call_ != nullptr) WithoutGil([&] { call_->Flush(); });
  }

  void Step() {
    if (call_ != nullptr) WithoutGil([&] { return call_->Step({}); });
  }

  bool Wait(double seconds) {
    return call_ == nullptr || WithoutGil([&] { return call_->Wait(After(seconds)); });
  }

  nb::object Take() {
    std::optional<Buffer> answer = call_ == nullptr ? std::nullopt : call_->Take();
    if (!answer) return nb::none();
    held_.pop_front();
    return ToPythonOrRaise(Response::Decode(*std::move(answer)), nb::none());
  }

  // -1 if there is nothing to wait for.
  int socket() const { return call_ != nullptr && call_->is_busy() ? call_->socket() : -1; }

  void Close() {
    call_.reset();
    held_.clear();
  }

 private:
  struct Held {
    Held(nb::bytes header, nb::list runs)
        : header(std::move(header)), records(std::move(runs)), request(records.batch) {}

    nb::bytes header;
    HeldRecords records;
    RequestPieces request;
  };

  std::deque<Held> held_;
  std::unique_ptr<SharedCall> call_;
};

struct SharedMemoryHandle {
  std::shared_ptr<SharedMemory> memory;  // Null for a target that can have none.
};

}  // namespace

void DefineCalls(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<PythonCall>(module, "Call")
      .def("send", &PythonCall::Send, "header"_a, "records"_a, "timeout"_a.none())
      .def("flush", &PythonCall::Flush)
      .def("step", &PythonCall::Step)
      .def("wait", &PythonCall::Wait)
      .def("take", &PythonCall::Take)
      .def("fileno", &PythonCall::socket)
      .def("close", &PythonCall::Close);
  nb::class_<SharedMemoryHandle>(module, "SharedMemory")
      .def("__init__",
           [](SharedMemoryHandle* handle, const nb::bytes& target) {
             new (handle) SharedMemoryHandle{SharedMemory::For(View(target))};
           })
      .def("open",
           [](const SharedMemoryHandle& handle, bool stream) {
             std::unique_ptr<SharedCall> call = SharedCall::Open(handle.memory, stream);
             return call == nullptr ? nullptr : std::make_unique<PythonCall>(std::move(call));
           })
      .def("close", [](const SharedMemoryHandle& handle) {
        if (handle.memory != nullptr) handle.memory->Close();
      });
  module.def("frame_request", FrameRequest, "header"_a, "records"_a);
  module.def(
      "read_response",
      [](const nb::bytes& bytes) { return ToPythonOrRaise(Response::View(View(bytes)), bytes); },
      "data"_a);
}

}  // namespace exparse::bindings

#include "bindings/parsing.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "bindings/arrays.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"
#include "exparse/v1/service.pb.h"

namespace exparse::bindings {
namespace {

// Keeps objects' bytes where they are.
class HeldBuffers {
 public:
  ~HeldBuffers() {
    for (const auto& buffer : buffers_) PyBuffer_Release(buffer.get());
  }

  std::string_view Hold(nb::handle object) {
    Py_buffer& buffer = *buffers_.emplace_back(std::make_unique<Py_buffer>());
    if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_SIMPLE) < 0) throw nb::python_error();
    return {static_cast<const char*>(buffer.buf), static_cast<size_t>(buffer.len)};
  }

 private:
  std::vector<std::unique_ptr<Py_buffer>> buffers_;
};

// `run` is (offsets, data), where the offsets are int64.
void AddRun(const nb::tuple& run, HeldBuffers& held, RecordBatch& batch) {
  const std::string_view raw = held.Hold(run[0]);
  const std::string_view data = held.Hold(run[1]);
  const absl::Span<const uint64_t> offsets(reinterpret_cast<const uint64_t*>(raw.data()),
                                           raw.size() / sizeof(uint64_t));
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1] || offsets[i] > data.size())
      throw nb::value_error("the array's offsets do not fit its data");
    batch.Add(data.substr(offsets[i - 1], offsets[i] - offsets[i - 1]), data);
  }
}

// Nothing else may hold the two lists, since they are read without the GIL.
nb::tuple Parse(const PlanHandle& handle, const nb::list& records, const nb::list& names,
                bool single, bool skip, bool statistics, std::optional<double> timeout,
                bool describe) {
  RecordBatch batch;
  HeldBuffers held;
  for (const nb::handle record : records) {
    if (PyBytes_Check(record.ptr())) {
      batch.Add({PyBytes_AS_STRING(record.ptr()), static_cast<size_t>(Py_SIZE(record.ptr()))});
    } else {
      AddRun(nb::cast<nb::tuple>(record), held, batch);
    }
  }
  for (const nb::handle name : names) batch.AddName(View(nb::cast<nb::bytes>(name)));

  ParseOptions options{.single = single, .skip_bad_records = skip, .statistics = statistics};
  if (timeout) {
    using Clock = std::chrono::steady_clock;
    options.cancelled = [end = Clock::now() + std::chrono::duration<double>(*timeout)] {
      return Clock::now() >= end;
    };
  }
  Result result;
  const absl::Status status = WithoutGil([&] {
    thread_local Parser parser;
    return parser.Parse(*handle.plan, batch, options, result);
  });
  if (absl::IsCancelled(status))
    Raise(absl::DeadlineExceededError("the parse did not end within its timeout"));
  if (!status.ok()) Raise(status);
  return ToPython(result, options, describe);
}

void Compile(PlanHandle* handle, const nb::bytes& request) {
  v1::ParseRequest message;
  if (!message.ParseFromArray(request.c_str(), static_cast<int>(request.size())))
    Raise(Refusal(v1::REASON_INVALID_CONFIG, "the config is not valid protobuf"));
  auto plan = WithoutGil([&] { return Plan::Compile(message.config()); });
  if (!plan.ok()) Raise(plan.status());
  new (handle) PlanHandle{*std::move(plan)};
}

nb::bytes ReadConfig(const nb::bytes& path) {
  const absl::StatusOr<v1::Config> config =
      WithoutGil([file = std::string(View(path))] { return ReadConfigFile(file); });
  if (!config.ok()) Raise(config.status());
  return Bytes(config->SerializeAsString());
}

}  // namespace

void DefineParsing(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<PlanHandle>(module, "Plan")
      .def("__init__", Compile)
      .def_prop_ro("id", [](const PlanHandle& handle) { return handle.plan->id(); })
      .def_prop_ro("kind", [](const PlanHandle& handle) { return handle.plan->config().kind(); })
      .def("parse", Parse, "records"_a, "names"_a, "single"_a, "skip"_a, "statistics"_a,
           "timeout"_a.none(), "describe"_a);
  module.def("read_config", ReadConfig);
}

}  // namespace exparse::bindings

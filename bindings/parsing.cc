#include "bindings/parsing.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include <algorithm>
#include "bindings/arrays.h"
#include "bindings/held_records.h"
#include "core/compile/compiler.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/parser.h"

namespace exparse::bindings {
namespace {

// A copy of `records`, or None unless each is exactly a `bytes`.
nb::object CopyIfAllBytes(const nb::list& records) {
  const auto is_bytes = [](nb::handle record) { return PyBytes_CheckExact(record.ptr()); };
  nb::object copy = Checked(PyList_GetSlice(records.ptr(), 0, PY_SSIZE_T_MAX));
  const absl::Span<PyObject* const> items(PySequence_Fast_ITEMS(copy.ptr()),
                                          static_cast<size_t>(Py_SIZE(copy.ptr())));
  return std::ranges::all_of(items, is_bytes) ? copy : nb::none();
}

// Each thread keeps its working memory from one call to the next.
Parser& ThreadParser(ThreadPool* pool) {
  thread_local Parser parser;
  thread_local ThreadPool* its_pool = nullptr;
  if (pool != nullptr && std::exchange(its_pool, pool) != pool) parser = Parser({.pool = pool});
  return parser;
}

// Nothing else may hold the two lists, since they are read without the GIL.
nb::tuple Parse(const PlanHandle& handle, const nb::list& records, const nb::bytes& context,
                const nb::list& names, bool single, bool skip, bool statistics,
                std::optional<double> timeout, size_t threads) {
  HeldRecords held(records);
  RecordBatch& batch = held.batch;
  batch.SetContext(View(context));
  for (const nb::handle name : names) batch.AddName(View(nb::cast<nb::bytes>(name)));

  ParseOptions options{.single = single,
                       .skip_bad_records = skip,
                       .step_counts = true,
                       .statistics = statistics,
                       .max_threads = threads};
  if (timeout) {
    using Clock = std::chrono::steady_clock;
    options.cancelled = [end = Clock::now() + std::chrono::duration<double>(*timeout)] {
      return Clock::now() >= end;
    };
  }
  Parser& parser = ThreadParser(threads > 1 ? SharedPool() : nullptr);
  Result result;
  const absl::Status status =
      WithoutGil([&] { return parser.Parse(*handle.plan, batch, options, result); });
  if (absl::IsCancelled(status))
    Raise(absl::DeadlineExceededError("the parse did not end within its timeout"));
  if (!status.ok()) Raise(status);
  return nb::make_tuple(TakeArrays(result), DetailsOf(result, options));
}

nb::list Outputs(const PlanHandle& handle, bool single) {
  nb::list outputs;
  for (const TensorInfo* info : handle.plan->TensorsFor({.single = single, .step_counts = true}))
    outputs.append(nb::make_tuple(info->name, info->feature, static_cast<int>(info->section),
                                  static_cast<int>(info->role)));
  return outputs;
}

void Compile(PlanHandle* handle, const nb::bytes& serialized) {
  const v1::Config config = ToConfig(serialized);
  auto plan = WithoutGil([&] { return Plan::Compile(config); });
  if (!plan.ok()) Raise(plan.status());
  new (handle) PlanHandle{*std::move(plan)};
}

nb::bytes ReadConfig(const nb::bytes& path) {
  const absl::StatusOr<v1::Config> config =
      WithoutGil([file = std::string(View(path))] { return ReadConfigFile(file); });
  if (!config.ok()) Raise(config.status());
  return Bytes(config->SerializeAsString());
}

nb::bytes ParseTfdsFeatures(const nb::bytes& text, const nb::str& file,
                            std::optional<std::vector<std::string>> include,
                            std::vector<std::string> exclude) {
  Allowance unlimited;
  Meter meter(unlimited);
  const absl::StatusOr<PackedConfig> config =
      ParseConfigText(std::string(View(text)), PathOf(file), meter,
                      {.tfds = {std::move(include), std::move(exclude)}});
  if (!config.ok()) Raise(config.status());
  return Bytes(config->Unpack().SerializeAsString());
}

}  // namespace

v1::Config ToConfig(const nb::bytes& serialized) {
  v1::Config config;
  if (!config.ParseFromArray(serialized.c_str(), static_cast<int>(serialized.size())))
    Raise(Refusal(v1::REASON_INVALID_CONFIG, "the config is not valid protobuf"));
  return config;
}

void DefineParsing(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<PlanHandle>(module, "Plan")
      .def("__init__", Compile, "config"_a)
      .def_prop_ro("id", [](const PlanHandle& handle) { return handle.plan->id(); })
      .def_prop_ro("kind", [](const PlanHandle& handle) { return NameOf(handle.plan->kind()); })
      .def_prop_ro("memory_bytes",
                   [](const PlanHandle& handle) { return handle.plan->MemoryBytes(); })
      .def("outputs", Outputs, "single"_a)
      .def("parse", Parse, "records"_a, "context"_a, "names"_a, "single"_a, "skip"_a,
           "statistics"_a, "timeout"_a.none(), "threads"_a);
  module.def("copy_if_all_bytes", CopyIfAllBytes, "records"_a);
  module.def("parse_tfds_features", ParseTfdsFeatures, "text"_a, "file"_a, "include"_a.none(),
             "exclude"_a);
  module.def("read_config", ReadConfig, "path"_a);
}

}  // namespace exparse::bindings

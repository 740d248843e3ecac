#include "bindings/models.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <string>

#include "analysis/saved_model/infer_model.h"

namespace exparse::bindings {
namespace {

nb::tuple InferModel(const nb::str& path, const std::optional<std::string>& signature) {
  const std::string folder = PathOf(path);
  const auto report = WithoutGil([&] { return saved_model::InferConfig(folder, signature); });
  if (!report.ok()) Raise(report.status());
  return nb::make_tuple(Bytes(report->config.SerializeAsString()), report->signature, report->tags);
}

}  // namespace

void DefineModels(nb::module_& module) {
  module.def("infer_model", InferModel, nb::arg("path"), nb::arg("signature").none());
}

}  // namespace exparse::bindings

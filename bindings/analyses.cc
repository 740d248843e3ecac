#include "bindings/analyses.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "analysis/check.h"
#include "analysis/infer.h"
#include "analysis/report/check_report.h"
#include "analysis/report/progress.h"
#include "analysis/report/stats_report.h"
#include "analysis/stats.h"
#include "bindings/parsing.h"
#include "bindings/sources.h"
#include "bindings/waiting.h"
#include "core/base/text.h"
#include "core/config/distinct_names.h"
#include "core/error.h"

namespace exparse::bindings {
namespace {

// Calls analyze(inputs) without the GIL, for a `Pass` of _native.pyi. Ctrl-C ends it.
template <typename Analyze>
auto Analyzing(nb::handle pass, Analyze analyze) {
  SignalWatch signals;
  Inputs inputs{.sources = ToSources(pass.attr("sources")),
                .max_record_bytes = nb::cast<size_t>(pass.attr("max_record_bytes")),
                .threads = nb::cast<size_t>(pass.attr("threads")),
                .may_be_empty = nb::cast<bool>(pass.attr("may_be_empty")),
                .stop = [&] { return signals.IsInterrupted(); }};
  if (const auto sample =
          nb::cast<std::optional<std::pair<uint64_t, uint64_t>>>(pass.attr("sample")))
    inputs.sample = {sample->first, sample->second};
  ShowProgress(inputs, nb::cast<bool>(pass.attr("shows_progress")) ? stderr : nullptr);
  auto outcome = WithoutGil([&] { return analyze(inputs); });
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return outcome;
}

template <typename T>
T ValueOf(absl::StatusOr<T> outcome) {
  if (!outcome.ok()) Raise(outcome.status());
  return *std::move(outcome);
}

nb::tuple Rendered(const ReportPage& page) { return nb::make_tuple(page.ToText(), page.ToHtml()); }

InferReport Survey(nb::handle pass, const std::optional<std::string>& kind_name) {
  const std::optional<RecordKind> kind = kind_name ? KindNamed(*kind_name) : std::nullopt;
  if (kind_name && !kind)
    throw nb::value_error(R"(kind must be "example", "sequence_example" or "example_list")");
  return ValueOf(
      Analyzing(pass, [&](const Inputs& inputs) { return InferFromFiles(inputs, kind); }));
}

nb::tuple InferConfig(nb::handle pass, const std::optional<std::string>& kind) {
  const InferReport report = Survey(pass, kind);
  std::vector<std::string> notes;
  for (const InferReport::Key& key : report.keys) {
    if (key.dtype.empty() && key.most > 0)
      notes.push_back(absl::StrCat(Quote(key.key), " ", key.note));
  }
  return nb::make_tuple(Bytes(ValueOf(report.config).SerializeAsString()), notes);
}

nb::bytes InferTable(nb::handle pass, const std::optional<std::string>& kind,
                     const std::optional<std::vector<std::string>>& columns) {
  return Bytes(ValueOf(TableConfigOf(Survey(pass, kind), columns)).SerializeAsString());
}

Summary Summarize(const PlanHandle& handle, nb::handle pass, bool skip) {
  return ValueOf(Analyzing(
      pass, [&](const Inputs& inputs) { return SummarizeFiles(handle.plan, inputs, skip); }));
}

void Unpack(Summary* summary, const PlanHandle& handle, const std::optional<nb::bytes>& packed) {
  Summary read(handle.plan);
  if (packed) {
    Archive archive(View(*packed));
    read.Transfer(archive);
    if (!archive.is_whole()) throw nb::value_error("the pickled statistics are damaged");
  }
  new (summary) Summary(std::move(read));
}

nb::bytes Pack(Summary& summary) {
  Archive archive;
  summary.Transfer(archive);
  return Bytes(archive.written());
}

void MergeInto(Summary& summary, const Summary& other) {
  if (summary.plan()->id() != other.plan()->id())
    Raise(Refusal(v1::REASON_INVALID_CONFIG,
                  "statistics can be merged only if they are of the same features"));
  ThreadPool alone(1);
  summary.Merge(other, alone);
}

void Save(const Summary& summary, const nb::str& path) {
  const std::string file = PathOf(path);
  const absl::Status status = WithoutGil([&] {
    EXPARSE_RETURN_IF_ERROR(CheckBaselinePath(file));
    return SaveBaseline(summary.plan(), summary.Describe(), file);
  });
  if (!status.ok()) RaiseWriteError(status);
}

// `KeyStatistics` in exparse.analysis.statistics has these fields.
nb::dict FieldsOf(const tfx::v1::FeatureNameStatistics& key) {
  const tfx::v1::CommonStatistics& common = CommonOf(key);
  const nb::dict fields;
  fields["present"] = common.num_non_missing();
  fields["missing"] = common.num_missing();
  fields["values"] = TotalValues(common);
  if (const tfx::v1::StringStatistics& strings = key.string_stats(); strings.unique() > 0) {
    fields["distinct"] = strings.unique();
    const nb::dict top;
    for (const auto& value : strings.top_values())
      top[nb::cast(value.value())] = static_cast<uint64_t>(value.frequency());
    fields["top"] = top;
  }
  const auto& buckets = CustomOf(key, baseline_names::kQuantiles).histogram().buckets();
  if (buckets.empty()) return fields;
  const tfx::v1::NumericStatistics& numbers = key.num_stats();
  fields["mean"] = numbers.mean();
  fields["std"] = numbers.std_dev();
  fields["min"] = numbers.min();
  fields["median"] = numbers.median();
  fields["max"] = numbers.max();
  nb::list edges;
  edges.append(numbers.min());
  for (const auto& bucket : buckets) edges.append(bucket.high_value());
  fields["quantiles"] = nb::tuple(edges);
  return fields;
}

nb::dict KeysOf(const Summary& summary) {
  const tfx::v1::DatasetFeatureStatisticsList statistics = summary.Describe();
  const nb::dict keys;
  DistinctNames names;
  for (const tfx::v1::FeatureNameStatistics& key : statistics.datasets(0).features()) {
    if (const auto place = PlaceOf(key))
      keys[nb::cast(names.Take(place->first, std::string(place->second)))] = FieldsOf(key);
  }
  return keys;
}

absl::StatusOr<std::shared_ptr<const Comparison>> ComparisonOf(const PlanHandle& handle,
                                                               nb::handle baseline) {
  if (baseline.is_none()) return nullptr;
  if (nb::isinstance<nb::str>(baseline)) return CompareWithFile(handle.plan, PathOf(baseline));
  Allowance unlimited;
  Meter meter(unlimited);
  auto parsed = ParseBaseline(std::string(View(nb::cast<nb::bytes>(baseline))), meter);
  if (!parsed.ok()) return parsed.status();
  return Comparison::Make(handle.plan, *std::move(parsed));
}

nb::tuple Check(const PlanHandle& handle, nb::handle pass, nb::handle baseline,
                uint64_t max_errors) {
  const std::shared_ptr<const Comparison> comparison = ValueOf(ComparisonOf(handle, baseline));
  const CheckReport report = Analyzing(pass, [&](const Inputs& inputs) {
    return CheckFiles(handle.plan, inputs, comparison, max_errors);
  });
  if (report.is_void()) Raise(report.reading);
  ReportPage page = PageOf(*handle.plan, report);
  if (!report.reading.ok()) page.AddLines({std::string(report.reading.message())});
  const absl::Status outcome = report.Outcome();
  return nb::make_tuple(FormatReportJson(*handle.plan, report),
                        outcome.ok() ? nb::none() : nb::cast(std::string(outcome.message())),
                        Rendered(page));
}

}  // namespace

void DefineAnalyses(nb::module_& module) {
  using nb::literals::operator""_a;
  module.def("infer_config", InferConfig, "files"_a, "kind"_a.none());
  module.def("infer_table", InferTable, "files"_a, "kind"_a.none(), "columns"_a.none());
  module.def("summarize", Summarize, "plan"_a, "files"_a, "skip"_a);
  module.def("check_files", Check, "plan"_a, "files"_a, "baseline"_a.none(), "max_errors"_a);
  nb::class_<Summary>(module, "Summary")
      .def("__init__", Unpack, "plan"_a, "packed"_a.none())
      .def_prop_ro("records", &Summary::records)
      .def_prop_ro("skipped", &Summary::skipped)
      .def("pack", Pack)
      .def("merge", MergeInto, "other"_a)
      .def("keys", KeysOf)
      .def("serialize",
           [](const Summary& summary) { return Bytes(summary.Describe().SerializeAsString()); })
      .def("render",
           [](const Summary& summary) {
             return Rendered(PageOf(*summary.plan(), summary.Describe().datasets(0)));
           })
      .def("save", Save, "path"_a);
}

}  // namespace exparse::bindings

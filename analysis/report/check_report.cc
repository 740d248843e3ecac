#include "analysis/report/check_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/display_name.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/config/distinct_names.h"
#include "core/error.h"

namespace exparse {
namespace {

std::string FormatDim(int64_t dim) {
  if (dim == Plan::kBatch) return "batch";
  if (dim == Plan::kBatchPlusOne) return "batch + 1";
  return dim == Plan::kVaries ? "?" : absl::StrCat(dim);
}

std::string NameOf(const Plan& plan, size_t feature) {
  return DisplayName(plan.features()[feature].spec->name(), plan.features()[feature].section);
}

void AddCountTables(const Plan& plan, const CheckReport& report, ReportPage& page) {
  Table refusals = {{"FEATURE", "REASON", "RECORDS"}};
  Table defaults = {{"FEATURE", "DEFAULT USED"}};
  Table ranges = {{"FEATURE", "OUT OF RANGE"}};
  Table unknown = {{"FEATURE", "UNKNOWN WORDS"}};
  for (size_t i = 0; i < report.features.size(); ++i) {
    const CheckReport::Feature& feature = report.features[i];
    for (size_t reason = 0; reason < feature.refused.size(); ++reason) {
      if (feature.refused[reason] > 0)
        refusals.push_back({NameOf(plan, i), ReasonName(static_cast<v1::Reason>(reason)),
                            absl::StrCat(feature.refused[reason])});
    }
    const auto add = [&](Table& table, uint64_t part, uint64_t whole, const char* things) {
      if (part > 0)
        table.push_back({NameOf(plan, i), absl::StrCat(part, " of ", whole, " ", things, " (",
                                                       Percent(part, whole), ")")});
    };
    add(defaults, feature.defaults, feature.units, UnitName(plan.features()[i].section));
    add(ranges, feature.out_of_range, feature.values, "values");
    add(unknown, feature.unknown_words, feature.values, "values");
  }
  for (Table* table : {&refusals, &defaults, &ranges, &unknown}) page.AddTable(std::move(*table));
}

void AddDrift(const Plan& plan, const Report& drift, const CheckReport& report, ReportPage& page) {
  if (drift.records < kLeastJudgedRecords)
    return page.AddLines(
        {absl::StrCat("drift is not judged on fewer than ", kLeastJudgedRecords, " records")});
  Table drifted = {{"DRIFTED", "SCORE", "CAUSE"}};
  std::vector<std::string> unseen;
  for (size_t i = 0; i < drift.features.size(); ++i) {
    const Verdict& verdict = drift.features[i];
    if (verdict.only_presence) unseen.push_back(NameOf(plan, i));
    if (verdict.drifted)
      drifted.push_back(
          {NameOf(plan, i), absl::StrFormat("%.2f", verdict.score), verdict.Explain()});
  }
  Table new_keys = {{"NEW KEY", "RECORDS"}};
  for (const NewKey& key : drift.new_keys)
    new_keys.push_back({DisplayName(key.key, key.section), WholePercent(key.share)});
  if (drifted.size() == 1) page.AddLines({"no feature has drifted from the baseline"});
  page.AddTable(std::move(drifted));
  for (const auto& [feature, bars] : report.charts)
    page.AddFigure({NameOf(plan, feature), "in red, over the baseline in grey", bars});
  page.AddTable(std::move(new_keys));
  if (!unseen.empty())
    page.AddLines({"note: values are not compared for " + absl::StrJoin(unseen, ", ") +
                   ". Make the baseline again with this config"});
}

std::vector<std::string> JsonNames(const Plan& plan) {
  std::vector<std::string> names;
  DistinctNames distinct;
  for (const FeatureInfo& feature : plan.features())
    names.push_back(distinct.Take(feature.section, feature.spec->name()));
  return names;
}

}  // namespace

std::string FormatOutputs(const Plan& plan) {
  Table table = {{"SECTION", "TENSOR", "DTYPE", "SHAPE"}};
  for (size_t i = 0; i < plan.tensors().size(); ++i) {
    const TensorInfo& tensor = plan.tensors()[i];
    std::vector<std::string> dims;
    for (const int64_t dim : plan.ShapeOf(i)) dims.push_back(FormatDim(dim));
    table.push_back({std::string(SectionField(tensor.section)->name()), DisplayName(tensor.name),
                     DTypeName(tensor.dtype), "[" + absl::StrJoin(dims, ", ") + "]"});
  }
  std::string text = absl::StrCat("id    ", plan.id(), "\nkind  ", NameOf(plan.kind()), "\n\n",
                                  FormatTable(table));
  std::set<std::pair<v1::Section, std::string>> names;
  for (const TensorInfo& tensor : plan.tensors()) {
    if (names.emplace(tensor.section, tensor.name).second) continue;
    absl::StrAppend(&text, "note: two tensors are named ", Quote(tensor.name),
                    ", so neither can be looked up by that name\n");
  }
  return text;
}

ReportPage PageOf(const Plan& plan, const CheckReport& report) {
  std::vector<std::string> lines = {
      absl::StrCat(report.records - report.refused, " of ", report.records, " records parse",
                   report.reading.ok() ? "" : ", and the rest cannot be read")};
  lines.insert(lines.end(), report.errors.begin(), report.errors.end());
  if (report.refused > report.errors.size())
    lines.push_back(absl::StrCat("and ", report.refused - report.errors.size(), " more"));
  ReportPage page;
  page.AddLines(std::move(lines));
  AddCountTables(plan, report, page);
  if (report.drift) AddDrift(plan, *report.drift, report, page);
  return page;
}

std::string FormatReportJson(const Plan& plan, const CheckReport& report) {
  using Json = nlohmann::json;
  Json json = {{"id", plan.id()},
               {"records", report.records},
               {"refused", report.refused},
               {"read_to_end", report.reading.ok()},
               {"errors", report.errors},
               {"judged", report.drift && report.drift->records >= kLeastJudgedRecords},
               {"new_keys", Json::array()},
               {"values_not_compared", Json::array()}};
  for (const char* field : {"refusals", "defaults_used", "out_of_range", "unknown_words",
                            "unknown_share", "drifted", "broken", "scores"})
    json[field] = Json::object();
  const std::vector<std::string> names = JsonNames(plan);
  for (size_t i = 0; i < report.features.size(); ++i) {
    const CheckReport::Feature& feature = report.features[i];
    for (size_t reason = 0; reason < feature.refused.size(); ++reason) {
      if (feature.refused[reason] > 0)
        json["refusals"][names[i]][ReasonName(static_cast<v1::Reason>(reason))] =
            feature.refused[reason];
    }
    if (feature.defaults > 0) json["defaults_used"][names[i]] = feature.defaults;
    if (feature.out_of_range > 0) json["out_of_range"][names[i]] = feature.out_of_range;
    if (feature.unknown_words > 0) {
      json["unknown_words"][names[i]] = feature.unknown_words;
      json["unknown_share"][names[i]] =
          static_cast<double>(feature.unknown_words) / static_cast<double>(feature.values);
    }
    const Verdict verdict = report.drift ? report.drift->features[i] : Verdict();
    if (verdict.judged) json["scores"][names[i]] = verdict.score;
    if (verdict.only_presence) json["values_not_compared"].push_back(names[i]);
    if (verdict.drifted) json["drifted"][names[i]] = verdict.cause;
    if (verdict.broken) json["broken"][names[i]] = verdict.fault;
  }
  std::set<std::string> listed;
  for (const NewKey& key : report.drift ? report.drift->new_keys : std::vector<NewKey>()) {
    if (listed.insert(key.key).second) json["new_keys"].push_back(key.key);
  }
  return Printable(json.dump(-1, ' ', false, Json::error_handler_t::replace)) + "\n";
}

}  // namespace exparse

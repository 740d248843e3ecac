#include "cli/check_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/table.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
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

// Nothing if it has only its heading.
std::string FormatFindings(const Table& table) {
  return table.size() > 1 ? "\n" + FormatTable(table) : "";
}

std::string FormatCounts(const Plan& plan, const CheckReport& report) {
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
    add(defaults, feature.defaults, feature.units,
        plan.features()[i].section == v1::SECTION_ITEM_FEATURES ? "items" : "records");
    add(ranges, feature.out_of_range, feature.values, "values");
    add(unknown, feature.unknown_words, feature.values, "values");
  }
  return FormatFindings(refusals) + FormatFindings(defaults) + FormatFindings(ranges) +
         FormatFindings(unknown);
}

std::string FormatDrift(const Plan& plan, const Report& drift) {
  if (drift.records < kLeastJudgedRecords)
    return absl::StrCat("\ndrift is not judged on fewer than ", kLeastJudgedRecords, " records\n");
  Table drifted = {{"DRIFTED", "SCORE", "CAUSE"}};
  std::vector<std::string> unseen;
  for (size_t i = 0; i < drift.features.size(); ++i) {
    const Verdict& verdict = drift.features[i];
    if (verdict.only_presence) unseen.push_back(NameOf(plan, i));
    if (verdict.drifted)
      drifted.push_back({NameOf(plan, i), absl::StrFormat("%.2f", verdict.score),
                         verdict.broken ? "broken: " + verdict.fault : verdict.cause});
  }
  Table new_keys = {{"NEW KEY", "RECORDS"}};
  for (const NewKey& key : drift.new_keys)
    new_keys.push_back({DisplayName(key.key, key.section), WholePercent(key.share)});
  return (drifted.size() > 1 ? FormatFindings(drifted)
                             : "\nno feature has drifted from the baseline\n") +
         FormatFindings(new_keys) +
         (unseen.empty() ? ""
                         : "\nnote: values are not compared for " + absl::StrJoin(unseen, ", ") +
                               ". Make the baseline again with this config\n");
}

// A name that an earlier section has too is told from that by its own section's.
std::vector<std::string> JsonNames(const Plan& plan) {
  std::vector<std::string> names;
  std::set<std::string_view> taken;
  for (const FeatureInfo& feature : plan.features()) {
    const std::string& name = feature.spec->name();
    names.push_back(taken.insert(name).second
                        ? name
                        : absl::StrCat(SectionField(feature.section)->name(), "/", name));
  }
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

std::string FormatReport(const Plan& plan, const CheckReport& report) {
  std::string text =
      absl::StrCat(report.records - report.refused, " of ", report.records, " records parse",
                   report.reading.ok() ? "\n" : ", and the rest cannot be read\n");
  for (const std::string& error : report.errors) absl::StrAppend(&text, error, "\n");
  if (report.refused > report.errors.size())
    absl::StrAppend(&text, "and ", report.refused - report.errors.size(), " more\n");
  return text + FormatCounts(plan, report) + (report.drift ? FormatDrift(plan, *report.drift) : "");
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

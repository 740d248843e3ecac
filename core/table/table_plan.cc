#include "core/table/table_plan.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/compile/compiler.h"
#include "core/config/canonical.h"
#include "core/config/distinct_names.h"
#include "core/config/invalid.h"
#include "core/error.h"

namespace exparse {
namespace {

struct NamedSpec {
  std::string column;
  v1::Section section;
  v1::FeatureSpec spec;
};

// Makes each sparse feature a plain list, and adds a list for each index key that no feature shows.
void SplitSparseFeatures(FeatureSpecs& specs) {
  absl::flat_hash_map<std::string, std::string> keys_by_name;
  for (const v1::FeatureSpec& spec : specs) keys_by_name[spec.name()] = ValueKey(spec);
  for (int i = 0, count = specs.size(); i < count; ++i) {
    if (!specs[i].has_sparse()) continue;
    for (const std::string& key : specs[i].sparse().index_keys()) {
      const auto [named, is_new] = keys_by_name.try_emplace(key, key);
      if (!is_new && named->second == key) continue;
      v1::FeatureSpec& index = *specs.Add();
      index.set_name(is_new ? key : absl::StrCat(specs[i].name(), "/", key));
      index.set_key(key);
      index.set_dtype("int64");
      index.mutable_var_len();
    }
    specs[i].mutable_var_len();
  }
}

// Takes the specs out of `config`.
std::vector<NamedSpec> TakeColumns(v1::Config& config) {
  std::vector<NamedSpec> columns;
  DistinctNames names;
  for (const v1::Section section : kSections) {
    FeatureSpecs& specs = SpecsOf(config, section);
    SplitSparseFeatures(specs);
    for (v1::FeatureSpec& spec : specs) {
      spec.clear_length();
      spec.clear_keep();
      columns.push_back({names.Take(section, spec.name()), section, std::move(spec)});
    }
    specs.Clear();
  }
  return columns;
}

absl::Status NoSuchColumn(const std::string& name, const std::vector<std::string>& all) {
  constexpr size_t kNamed = 20;
  std::string listed;
  for (size_t i = 0; i < std::min(all.size(), kNamed); ++i)
    absl::StrAppend(&listed, i == 0 ? "" : ", ", Quote(all[i]));
  if (all.size() > kNamed) absl::StrAppend(&listed, " and ", all.size() - kNamed, " more");
  return InvalidConfig("there is no column ", Quote(name), "; the columns are ", listed);
}

absl::StatusOr<std::vector<NamedSpec>> Choose(std::vector<NamedSpec> all,
                                              const TableOptions& options) {
  std::vector<std::string> names;
  absl::flat_hash_map<std::string, size_t> positions;
  for (const NamedSpec& one : all) {
    positions[one.column] = names.size();
    names.push_back(one.column);
  }
  for (const std::string& name : options.text) {
    if (!positions.contains(name)) return WithRemedy(NoSuchColumn(name, names), options.remedy);
  }
  if (!options.columns) return all;
  if (options.columns->empty()) return InvalidConfig("choose at least one column");
  std::vector<NamedSpec> chosen;
  absl::flat_hash_set<std::string> seen;
  for (const std::string& name : *options.columns) {
    const auto found = positions.find(name);
    if (found == positions.end()) return WithRemedy(NoSuchColumn(name, names), options.remedy);
    if (!seen.insert(name).second)
      return InvalidConfig("the column ", Quote(name), " is chosen twice");
    chosen.push_back(std::move(all[found->second]));
  }
  return chosen;
}

absl::StatusOr<std::shared_ptr<const Plan>> CompileForTable(v1::Config config,
                                                            const v1::Config& known) {
  Allowance unlimited;
  Meter meter(unlimited);
  absl::StatusOr<CheckedConfig> checked = CheckConfig(std::move(config), meter);
  if (!checked.ok()) return checked.status();
  checked->for_table = true;
  for (const v1::Section section : kSections) {
    ForEachSpec(known, section, [&](const v1::FeatureSpec& spec) {
      if (!spec.has_cross()) checked->known_keys[section].emplace(ValueKey(spec));
      for (const std::string_view key : StructureKeys(spec))
        checked->known_keys[section].emplace(key);
    });
  }
  return BuildPlan(*std::move(checked), meter);
}

}  // namespace

absl::Status WithRemedy(const absl::Status& status, const std::string& remedy) {
  if (status.ok() || remedy.empty()) return status;
  v1::Error error = ErrorOf(status);
  error.set_message(absl::StrCat(error.message(), ". ", remedy));
  return ToStatus(error);
}

absl::StatusOr<std::shared_ptr<const TablePlan>> TablePlan::Compile(v1::Config config,
                                                                    const TableOptions& options) {
  // The kind may follow from a section that none of the chosen columns is in.
  const absl::StatusOr<v1::Config> canonical = Canonicalize(config);
  if (!canonical.ok()) return canonical.status();
  config.set_kind(canonical->kind());
  config.clear_value_statistics();
  const absl::StatusOr<std::vector<NamedSpec>> columns = Choose(TakeColumns(config), options);
  if (!columns.ok()) return columns.status();
  for (const NamedSpec& one : *columns) *SpecsOf(config, one.section).Add() = one.spec;
  const auto plan =
      CompileForTable(std::move(config), options.refuse_other_keys ? *canonical : v1::Config());
  if (!plan.ok()) return plan.status();

  absl::flat_hash_map<std::pair<v1::Section, std::string>, size_t> features;
  for (size_t i = 0; const FeatureInfo& info : (*plan)->features()) {
    if (info.tensor_count > 0) features[{info.section, info.spec->name()}] = i;
    ++i;
  }
  const absl::flat_hash_set<std::string> text(options.text.begin(), options.text.end());
  TablePlan table{*plan, {}, {}, options.refuse_other_keys, options.remedy};
  for (const NamedSpec& one : *columns) {
    const size_t feature = features[{one.section, one.spec.name()}];
    const DType dtype = (*plan)->tensors()[(*plan)->features()[feature].first_tensor].dtype;
    const bool is_string = dtype == v1::DATA_TYPE_STRING;
    if (text.contains(one.column) && !is_string)
      return InvalidConfig("the column ", Quote(one.column), " is ", DTypeName(dtype),
                           ", so it cannot be text");
    if (absl::StrContains(one.column, '\0'))
      return InvalidConfig(
          "the name ", Quote(one.column),
          " has a zero byte, which Arrow cannot take; read its key by a feature of another name");
    table.names.push_back(one.column);
    table.sources.push_back(
        {feature, dtype, is_string && (options.all_text || text.contains(one.column))});
  }
  return std::make_shared<const TablePlan>(std::move(table));
}

}  // namespace exparse

#include <algorithm>
#include <bitset>
#include <climits>
#include <iostream>
#include <map>

#include <filesystem>
#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/any_record.h"
#include "cli/commands.h"
#include "cli/input_check.h"
#include "cli/saved_model/infer_model.h"
#include "cli/table.h"
#include "core/compiler.h"
#include "core/config/config_file.h"
#include "core/error.h"
#include "core/record_kind.h"
#include "core/text.h"

namespace exparse {
namespace {

using Kinds = std::bitset<kKindDTypes.size()>;

// What one key held, over all records, items or steps.
struct KeyProfile {
  uint64_t present = 0;  // Records or items that have it: with a kind, unless it is a list.
  int fewest = INT_MAX;
  int most = 0;
  Kinds kinds;
  Kinds kinds_with_values;

  void Add(const v1::Feature& feature) {
    const int count = CountValues(feature);
    fewest = std::min(fewest, count);
    most = std::max(most, count);
    if (feature.kind_case() != v1::Feature::KIND_NOT_SET) kinds.set(feature.kind_case());
    if (count > 0) kinds_with_values.set(feature.kind_case());
  }
};

std::string KindNames(const Kinds& kinds) {
  std::vector<const char*> names;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    if (kinds[kind]) names.push_back(kKindDTypes[kind]);
  }
  return names.empty() ? "-" : absl::StrJoin(names, "+");
}

class Profiler {
 public:
  explicit Profiler(std::optional<RecordKind> kind) : kind_(kind), kind_given_(kind.has_value()) {}

  absl::Status Add(std::string_view bytes, const RecordPlace& place) {
    if (!kind_given_) EXPARSE_RETURN_IF_ERROR(UpdateKind(bytes, place));
    ++records_;
    if (!kind_) {
      // It has no values. As a ranking list, it would have items with none.
      unknown_items_ |= !bytes.empty();
      return record_.Parse(bytes, RecordKind::kExample, place).status();
    }
    const absl::StatusOr<plain::RecordParts> parts = record_.Parse(bytes, *kind_, place);
    if (!parts.ok()) return parts.status();
    AddFeatures(*parts->outer, v1::SECTION_FEATURES);
    for (const v1::Features* item : parts->items) AddFeatures(*item, v1::SECTION_ITEM_FEATURES);
    items_ += parts->items.size();
    for (const auto& [key, list] : parts->lists->feature_list()) {
      KeyProfile& profile = keys_[v1::SECTION_FEATURE_LISTS][key];
      ++profile.present;
      for (const v1::Feature& step : list.feature()) profile.Add(step);
    }
    return absl::OkStatus();
  }

  // Prints the table and the notes to standard error.
  v1::Config Propose() const {
    v1::Config config;
    config.set_kind(kRecordKindNames[static_cast<size_t>(kind_.value_or(RecordKind::kExample))]);
    Table table = {{"SECTION", "KEY", "DTYPE", "PRESENT", "VALUES"}};
    std::string notes;
    for (const auto& [section, keys] : keys_) {
      const uint64_t units =
          section == v1::SECTION_ITEM_FEATURES ? items_ + (unknown_items_ ? 1 : 0) : records_;
      for (const auto& [key, profile] : keys) {
        const std::string counts = profile.fewest >= profile.most
                                       ? absl::StrCat(profile.most)
                                       : absl::StrCat(profile.fewest, " to ", profile.most);
        table.push_back(
            {std::string(SectionField(section)->name()), DisplayName(key), KindNames(profile.kinds),
             absl::StrCat(profile.present, " (", Percent(profile.present, units), ")"), counts});
        const std::string note =
            AddSpec(key, profile, section, profile.present == units, SpecsOf(config, section));
        if (!note.empty()) absl::StrAppend(&notes, "note: ", Quote(key), " ", note, "\n");
      }
    }
    std::cerr << records_ << " records of kind " << config.kind() << "\n"
              << FormatTable(table) << notes;
    return config;
  }

 private:
  // An Example is a SequenceExample with no lists, so those two may mix.
  absl::Status UpdateKind(std::string_view bytes, const RecordPlace& place) {
    const std::optional<RecordKind> seen = GuessRecordKind(bytes);
    if (!seen) return absl::OkStatus();
    if (kind_ && (*kind_ == RecordKind::kExampleList) != (*seen == RecordKind::kExampleList)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s: the record looks like kind %s, and those before it like %s; use --kind to choose",
          place.ToString(), kRecordKindNames[static_cast<size_t>(*seen)],
          kRecordKindNames[static_cast<size_t>(*kind_)]));
    }
    kind_ = std::max(kind_.value_or(*seen), *seen);
    return absl::OkStatus();
  }

  void AddFeatures(const v1::Features& features, v1::Section section) {
    for (const auto& [key, feature] : features.feature()) {
      KeyProfile& profile = keys_[section][key];
      if (feature.kind_case() == v1::Feature::KIND_NOT_SET) continue;
      ++profile.present;
      profile.Add(feature);
    }
  }

  // Returns a note on the key, if it needs one.
  static std::string AddSpec(const std::string& key, const KeyProfile& profile, v1::Section section,
                             bool always, FeatureSpecs& specs) {
    if (profile.kinds.none()) return "never has a kind, so it is left out";
    const Kinds kinds = profile.kinds_with_values.any() ? profile.kinds_with_values : profile.kinds;
    if (kinds.count() > 1) {
      return absl::StrCat("has conflicting dtypes (", KindNames(kinds), "), so it is left out",
                          kinds[v1::Feature::kBytesList]
                              ? ""
                              : R"(; dtype "float32" with decode "int64" reads both)");
    }
    v1::FeatureSpec& spec = *specs.Add();
    spec.set_name(key);
    spec.set_dtype(KindNames(kinds));
    const bool is_list = section == v1::SECTION_FEATURE_LISTS;
    if (profile.fewest != profile.most || profile.most == 0 || !(always || is_list)) {
      spec.mutable_var_len();
    } else {
      if (is_list) spec.mutable_padded()->set_allow_missing(!always);
      auto& shape = *(is_list ? spec.mutable_padded()->mutable_shape()
                              : spec.mutable_fixed()->mutable_shape());
      if (profile.most > 1) shape.Add(profile.most);
    }
    spec.set_empty_as_missing(kinds != profile.kinds);
    return spec.empty_as_missing()
               ? "has conflicting dtypes in its empty lists only, which are read as missing"
               : "";
  }

  std::optional<RecordKind> kind_;
  const bool kind_given_;
  AnyRecord record_;
  uint64_t records_ = 0;
  uint64_t items_ = 0;
  bool unknown_items_ = false;
  std::map<v1::Section, std::map<std::string, KeyProfile>> keys_;
};

absl::StatusOr<v1::Config> FromRecords(const InferOptions& options) {
  Profiler profiler(options.kind);
  EXPARSE_RETURN_IF_ERROR(
      ForEachCheckedRecord(options.files, {.kind = options.kind},
                           [&](std::string_view record, const RecordPlace& place) {
                             return profiler.Add(record, place);
                           }));
  absl::StatusOr<v1::Config> config = Canonicalize(profiler.Propose());
  if (config.ok()) return config;
  return absl::InvalidArgumentError(
      "no key in these files has one dtype, so there is no config to propose");
}

absl::StatusOr<v1::Config> Infer(const InferOptions& options) {
  const std::string& path = options.files.patterns[0];
  const bool alone = options.files.patterns.size() == 1;
  if (!alone && (options.signature || options.environment))
    return absl::InvalidArgumentError(
        "--signature takes one SavedModel, and --environment one schema");
  if (options.signature || (alone && !options.environment && saved_model::LooksLikeModel(path)))
    return saved_model::InferConfig(path, options.signature);

  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  const bool is_text = absl::c_linear_search(kTextConfigExtensions, extension);
  if (options.environment ||
      (alone && (is_text || absl::c_linear_search(kBinaryConfigExtensions, extension)))) {
    Allowance unlimited;
    Meter meter(unlimited);
    absl::StatusOr<v1::Config> config =
        ReadConfigFile(path, meter, {.environment = options.environment});
    if (config.ok() || options.environment || is_text) return config;
  }
  return FromRecords(options);
}

}  // namespace

absl::Status RunInfer(const InferOptions& options) {
  const absl::StatusOr<v1::Config> config = Infer(options);
  if (config.ok()) std::cout << ConfigToJson(*config);
  return config.status();
}

}  // namespace exparse

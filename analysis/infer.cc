#include "analysis/infer.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/config/canonical.h"
#include "core/config/distinct_names.h"
#include "core/error.h"
#include "core/survey/record_kind.h"
#include "core/survey/record_walker.h"
#include "exparse/v1/record.pb.h"

namespace exparse {
namespace {

using Kinds = std::bitset<kKindDTypes.size()>;

// What one key held, over all records, items or steps.
struct KeyProfile {
  uint64_t present = 0;  // Records or items that have it: with a kind, unless it is a list.
  size_t fewest = SIZE_MAX;
  size_t most = 0;
  Kinds kinds;
  Kinds kinds_with_values;

  // Writers often give an empty list the wrong type, so those count only if there are no others.
  Kinds TellingKinds() const { return kinds_with_values.any() ? kinds_with_values : kinds; }

  void Merge(const KeyProfile& other) {
    present += other.present;
    fewest = std::min(fewest, other.fewest);
    most = std::max(most, other.most);
    kinds |= other.kinds;
    kinds_with_values |= other.kinds_with_values;
  }
};

// What some consecutive records held.
struct Profile : BatchPipeline::Output {
  using Place = std::pair<v1::Section, std::string>;

  uint64_t records = 0;
  uint64_t items = 0;
  // A record had no values, and so no kind to tell. As a ranking list it would have empty items.
  bool unknown_items = false;
  std::optional<RecordKind> kind;
  RecordPlace kind_shown_at;  // The first record that told its kind.
  std::vector<std::pair<Place, KeyProfile>> keys;
  absl::Status status;
};

// An Example is a SequenceExample with no lists, so those two may mix.
absl::Status NoteKind(RecordKind seen, const RecordPlace& place, Profile& profile) {
  if (!profile.kind) profile.kind_shown_at = place;
  const RecordKind before = profile.kind.value_or(seen);
  if ((before == RecordKind::kExampleList) != (seen == RecordKind::kExampleList)) {
    return place.Attach(absl::InvalidArgumentError(absl::StrFormat(
        "%s: the record looks like kind %s, and those before it like %s; use --kind to choose",
        place.ToString(), NameOf(seen), NameOf(before))));
  }
  profile.kind = std::max(before, seen);
  return absl::OkStatus();
}

absl::Status ProfileBatch(const BatchPipeline::Input& input, std::optional<RecordKind> given,
                          Profile& profile) {
  Allowance unlimited;
  Meter meter(unlimited);
  RecordWalker walker(nullptr, meter);
  bool readable = true;
  const auto add = [&](const Observation& seen) {
    if (seen.id == profile.keys.size())
      profile.keys.push_back({{seen.section, std::string(seen.key)}, {}});
    readable &= seen.is_text && !seen.unreadable;
    if (!seen.is_absent())
      profile.keys[seen.id].second.Merge(
          {1, seen.fewest, seen.most, seen.kinds, seen.kinds_with_values});
  };
  profile.kind = given;
  for (; profile.records < input.batch.records.size(); ++profile.records) {
    const std::string_view record = input.batch.records[profile.records].bytes;
    const std::optional<RecordKind> looks = given ? given : GuessRecordKind(record);
    if (looks && looks != profile.kind)
      EXPARSE_RETURN_IF_ERROR(NoteKind(*looks, input.place_of(profile.records), profile));
    const RecordKind kind = profile.kind.value_or(RecordKind::kExample);
    profile.unknown_items |= !profile.kind && !record.empty();
    const std::optional<size_t> items =
        profile.kind ? walker.Walk(record, kind, add)
                     : RecordWalker(nullptr, meter).Walk(record, kind, [](const Observation&) {});
    if (!items || !readable) return UnreadableRecordError(input.place_of(profile.records), kind);
    profile.items += *items;
  }
  return absl::OkStatus();
}

std::string KindNames(const Kinds& kinds) {
  std::vector<const char*> names;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    if (kinds[kind]) names.push_back(kKindDTypes[kind]);
  }
  return names.empty() ? "-" : absl::StrJoin(names, "+");
}

// Returns a note on the key, if it needs one.
std::string AddSpec(const std::string& key, const KeyProfile& profile, v1::Section section,
                    bool always, FeatureSpecs& specs) {
  if (profile.kinds.none()) return "never has a kind, so it is left out";
  const Kinds kinds = profile.TellingKinds();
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
    auto& shape =
        *(is_list ? spec.mutable_padded()->mutable_shape() : spec.mutable_fixed()->mutable_shape());
    if (profile.most > 1) shape.Add(static_cast<int64_t>(profile.most));
  }
  spec.set_empty_as_missing(kinds != profile.kinds);
  return spec.empty_as_missing()
             ? "has conflicting dtypes in its empty lists only, which are read as missing"
             : "";
}

InferReport Propose(const Profile& all, const std::map<Profile::Place, KeyProfile>& keys) {
  InferReport report;
  report.kind = all.kind.value_or(RecordKind::kExample);
  report.records = all.records;
  v1::Config config;
  config.set_kind(NameOf(report.kind));
  for (const auto& [place, profile] : keys) {
    const auto& [section, key] = place;
    const uint64_t units = section == v1::SECTION_ITEM_FEATURES
                               ? all.items + (all.unknown_items ? 1 : 0)
                               : all.records;
    const Kinds kinds = profile.TellingKinds();
    report.keys.push_back(
        {section, key, KindNames(profile.kinds), kinds.count() == 1 ? KindNames(kinds) : "",
         profile.present, units, std::min(profile.fewest, profile.most), profile.most,
         AddSpec(key, profile, section, profile.present == units, SpecsOf(config, section))});
  }
  report.config = Canonicalize(std::move(config));
  if (!report.config.ok())
    report.config = absl::InvalidArgumentError(
        "no key in these files has one dtype, so there is no config to propose");
  return report;
}

}  // namespace

absl::Status UnreadableRecordError(const RecordPlace& place, RecordKind kind) {
  return place.Attach(absl::DataLossError(absl::StrCat(
      place.ToString(), ": the record is damaged, has a key that is not UTF-8, or is not of kind ",
      NameOf(kind))));
}

absl::StatusOr<v1::Config> TableConfigOf(const InferReport& report,
                                         const std::optional<std::vector<std::string>>& columns) {
  if (report.keys.empty())
    return absl::InvalidArgumentError(
        "the records that were read have no keys, so a table has no columns");
  v1::Config config;
  // An Example is a SequenceExample with no lists. Read as one, it cannot hide a later record's.
  config.set_kind(NameOf(std::max(report.kind, RecordKind::kSequenceExample)));
  DistinctNames names;
  for (const InferReport::Key& key : report.keys) {
    const std::string column = names.Take(key.section, key.key);
    if (key.dtype.empty() && key.most > 0 &&
        (!columns || std::ranges::count(*columns, column) > 0)) {
      return FeatureError(
          column, absl::StrCat("it has values of several dtypes (", key.dtypes,
                               "), and a column has one. Choose other columns, or give features",
                               absl::StrContains(key.dtypes, "string")
                                   ? ""
                                   : R"(: dtype "float32" with decode "int64" reads both)"));
    }
    v1::FeatureSpec& spec = *SpecsOf(config, key.section).Add();
    spec.set_name(key.key);
    spec.set_dtype(key.dtype.empty() ? "string" : key.dtype);
    if (key.section != v1::SECTION_FEATURES || key.fewest != 1 || key.most != 1)
      spec.mutable_var_len();
  }
  return config;
}

absl::StatusOr<InferReport> InferFromFiles(const Inputs& inputs, std::optional<RecordKind> kind) {
  const auto make_profiler = [kind] {
    return [kind](const BatchPipeline::Input& input) {
      auto profile = std::make_unique<Profile>();
      profile->status = ProfileBatch(input, kind, *profile);
      return profile;
    };
  };
  Profile all;
  std::map<Profile::Place, KeyProfile> keys;
  EXPARSE_RETURN_IF_ERROR(RunPass(inputs, kind, make_profiler, [&](BatchPipeline::Output& output) {
    const auto& part = static_cast<Profile&>(output);
    if (part.kind) EXPARSE_RETURN_IF_ERROR(NoteKind(*part.kind, part.kind_shown_at, all));
    all.records += part.records;
    all.items += part.items;
    all.unknown_items |= part.unknown_items;
    for (const auto& [place, profile] : part.keys) keys[place].Merge(profile);
    return part.status;
  }));
  return Propose(all, keys);
}

}  // namespace exparse

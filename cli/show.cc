#include <algorithm>
#include <climits>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "analysis/display_name.h"
#include "analysis/report/report_page.h"
#include "cli/any_record.h"
#include "cli/commands.h"
#include "cli/record_files.h"
#include "cli/record_json.h"
#include "core/base/text.h"
#include "core/survey/record_kind.h"

namespace exparse {
namespace {

// How much is shown without --full.
constexpr int kShortCount = 8;
constexpr size_t kShortStringBytes = 60;

// Chooses the keys to show, and notes which of them have been seen.
class KeyFilter {
 public:
  explicit KeyFilter(const std::vector<std::string>& keys)
      : wanted_(keys.begin(), keys.end()), unseen_(wanted_) {}

  template <typename Value>
  std::map<std::string, const Value*> Sorted(const google::protobuf::Map<std::string, Value>& map) {
    std::map<std::string, const Value*> sorted;
    for (const auto& [key, value] : map) {
      if (wanted_.empty() || wanted_.contains(key)) sorted[key] = &value;
      unseen_.erase(key);
    }
    return sorted;
  }

  const std::set<std::string>& unseen() const { return unseen_; }

 private:
  const std::set<std::string> wanted_;
  std::set<std::string> unseen_;
};

void AppendValue(const v1::Feature& feature, int index, std::string& out) {
  if (feature.has_int64_list()) absl::StrAppend(&out, feature.int64_list().value(index));
  if (feature.has_float_list()) AppendFloatJson(feature.float_list().value(index), out);
  if (feature.has_bytes_list()) AppendBytesJson(feature.bytes_list().value(index), out);
}

void AppendJson(const v1::Feature& feature, std::string& out) {
  if (feature.kind_case() == v1::Feature::KIND_NOT_SET) return absl::StrAppend(&out, "null");
  AppendList(0, CountValues(feature), out,
             [&](int64_t i) { AppendValue(feature, static_cast<int>(i), out); });
}

void AppendJson(const v1::FeatureList& list, std::string& out) {
  AppendList(0, list.feature_size(), out,
             [&](int64_t i) { AppendJson(list.feature(static_cast<int>(i)), out); });
}

template <typename Value>
void AppendJson(const std::map<std::string, const Value*>& map, std::string& out) {
  out += '{';
  for (const auto& [key, value] : map) {
    if (out.back() != '{') out += ',';
    AppendBytesJson(key, out);
    AppendJson(*value, out += ':');
  }
  out += '}';
}

std::string FormatJson(const RecordParts& record, RecordKind kind, const RecordPlace& place,
                       KeyFilter& filter) {
  std::string out = "{\"file\":";
  AppendBytesJson(place.file, out);
  absl::StrAppend(&out, ",\"record\":", place.number, ",\"features\":");
  AppendJson(filter.Sorted(record.outer->feature()), out);
  if (kind == RecordKind::kSequenceExample)
    AppendJson(filter.Sorted(record.lists->feature_list()), out += ",\"feature_lists\":");
  if (kind == RecordKind::kExampleList) {
    AppendList(0, std::ssize(record.items), out += ",\"items\":", [&](int64_t i) {
      AppendJson(filter.Sorted(record.items[static_cast<size_t>(i)]->feature()), out);
    });
  }
  return out + "}\n";
}

class RecordPrinter {
 public:
  RecordPrinter(bool full, KeyFilter& filter)
      : filter_(filter),
        max_count_(full ? INT_MAX : kShortCount),
        max_bytes_(full ? SIZE_MAX : kShortStringBytes) {}

  std::string Format(const RecordParts& record) {
    table_.clear();
    AddFeatures("", *record.outer);
    for (const auto& [key, list] : filter_.Sorted(record.lists->feature_list())) {
      const std::string name = DisplayName(key);
      if (list->feature().empty()) table_.push_back({"  " + name + "[]", "no steps"});
      AddSome(list->feature_size(), "steps", [&, steps = list](int i) {
        AddRow(absl::StrCat(name, "[", i, "]"), steps->feature(i));
      });
    }
    AddSome(static_cast<int>(record.items.size()), "items", [&](int i) {
      table_.push_back({absl::StrCat("  item ", i)});
      AddFeatures("  ", *record.items[static_cast<size_t>(i)]);
    });
    return FormatTable(table_);
  }

 private:
  template <typename Add>
  void AddSome(int count, const char* things, Add add) {
    for (int i = 0; i < std::min(count, max_count_); ++i) add(i);
    if (count > max_count_) table_.push_back({"  ...", absl::StrCat(count, " ", things)});
  }

  void AddFeatures(const std::string& indent, const v1::Features& features) {
    for (const auto& [key, feature] : filter_.Sorted(features.feature()))
      AddRow(indent + DisplayName(key), *feature);
  }

  void AddRow(const std::string& name, const v1::Feature& feature) {
    const int count = CountValues(feature);
    std::string values;
    for (int i = 0; i < std::min(count, max_count_); ++i) {
      if (feature.has_bytes_list()) {
        values += FormatBytes(feature.bytes_list().value(i));
      } else {
        AppendValue(feature, i, values);
      }
      values += ' ';
    }
    if (count > max_count_) values += "...";
    const std::string size =
        feature.kind_case() == v1::Feature::KIND_NOT_SET ? "" : absl::StrCat("[", count, "]");
    table_.push_back({"  " + name, kKindDTypes[feature.kind_case()] + size, values});
  }

  std::string FormatBytes(const std::string& bytes) const {
    const std::string head = bytes.substr(0, max_bytes_);
    return absl::StrCat(
        "\"", IsUtf8(head) ? Printable(absl::Utf8SafeCHexEscape(head)) : absl::CHexEscape(head),
        "\"", head.size() < bytes.size() ? absl::StrCat("...(", bytes.size(), " bytes)") : "");
  }

  KeyFilter& filter_;
  const int max_count_;
  const size_t max_bytes_;
  Table table_;
};

}  // namespace

absl::Status RunShow(const ShowOptions& options) {
  AnyRecord record;
  KeyFilter filter(options.features);
  RecordPrinter printer(options.full, filter);
  RecordKind kind = options.kind.value_or(RecordKind::kExample);
  bool any = false;
  absl::Status status = ForEachRecord(
      options.files,
      {.kind = options.kind, .show_progress = !StdoutIsTerminal() || options.files.first},
      [&](std::string_view bytes, const RecordPlace& place) {
        any = true;
        if (!options.kind) kind = GuessRecordKind(bytes).value_or(kind);
        const absl::StatusOr<RecordParts> parts = record.Parse(bytes, kind, place);
        if (!parts.ok()) return parts.status();
        if (options.json) {
          std::cout << FormatJson(*parts, kind, place, filter);
        } else {
          std::cout << place.ToString() << " (" << NameOf(kind) << ", " << bytes.size()
                    << " bytes)\n"
                    << printer.Format(*parts);
        }
        return absl::OkStatus();
      });
  for (const std::string& key : status.ok() ? filter.unseen() : std::set<std::string>())
    std::cerr << "note: no record shown has the key " << Quote(key) << "\n";
  if (any || options.files.bare || options.files.first || !absl::IsDataLoss(status)) return status;
  return absl::DataLossError(
      absl::StrCat(status.message(), "\nFor a file that is one record with no frame, use --bare."));
}

}  // namespace exparse

#include "core/config/config_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <sstream>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/config/canonical.h"
#include "core/config/tfx_schema.h"
#include "core/error.h"
#include "core/text.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxCauseBytes = 300;
constexpr int kMaxTextNesting = 100;

// Prefixes the cause with its place. Lines count from 1.
absl::Status At(const std::string& file, int line, const absl::Status& cause) {
  v1::Error error = ErrorOf(cause);
  error.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  error.set_reason(v1::REASON_INVALID_CONFIG);
  const std::string text =
      absl::StrReplaceAll(Abridge(error.message(), kMaxCauseBytes), {{"\n", " "}, {"\r", ""}});
  error.set_message(absl::StrCat(Abridge(file, kMaxCauseBytes), ":", line, ": ", text));
  return ToStatus(error);
}

absl::Status At(const std::string& file, int line, const std::string& cause) {
  return At(file, line, absl::InvalidArgumentError(cause));
}

int LineAt(const std::string& text, size_t offset) {
  const std::string_view before = std::string_view(text).substr(0, offset);
  return 1 + static_cast<int>(std::count(before.begin(), before.end(), '\n'));
}

absl::StatusOr<v1::Config> Check(v1::Config config, const std::string& file,
                                 const std::function<int(const SpecLocation&)>& line_of) {
  SpecLocation where;
  absl::StatusOr<v1::Config> canonical = Canonicalize(std::move(config), &where);
  if (canonical.ok()) return canonical;
  return At(file, where.index < 0 ? 1 : line_of(where), canonical.status());
}

// JSON. Protobuf's parser reports no lines, so an outline of the text finds them.

// A top-level member or, if `index` is not negative, one object in its array.
struct JsonPiece {
  std::string member;
  int index;
  size_t start;
  size_t end;
};

absl::Status OutlineJson(const std::string& text, const std::string& file,
                         std::vector<JsonPiece>& pieces) {
  using Event = nlohmann::json::parse_event_t;
  std::istringstream stream(text);
  const auto note = [&](int depth, Event event, nlohmann::json& parsed) {
    const auto at = static_cast<size_t>(stream.tellg());
    if (depth == 1 && event == Event::key)
      pieces.push_back({parsed.get<std::string>(), -1, at, at});
    if (depth != 2 || pieces.empty()) return true;
    if (event == Event::object_start)
      pieces.push_back({pieces.back().member, pieces.back().index + 1, at - 1, at});
    if (event == Event::object_end) pieces.back().end = at;
    return true;
  };
  try {
    const nlohmann::json unused = nlohmann::json::parse(stream, note);
  } catch (const nlohmann::json::exception& error) {
    // The library's own prefix says little, or repeats the line.
    const std::string what = error.what();
    const size_t prefix = what.find(": ");
    stream.clear();
    return At(file, LineAt(text, static_cast<size_t>(stream.tellg()) - 1),
              prefix == std::string::npos ? what : what.substr(prefix + 2));
  }
  return absl::OkStatus();
}

// Empty if `json` is a valid `message`.
std::string JsonProblem(const std::string& json, pb::Message& message) {
  const auto status = pb::util::JsonStringToMessage(json, &message);
  return status.ok() ? "" : std::string(absl::StripAsciiWhitespace(std::string(status.message())));
}

const pb::FieldDescriptor* ConfigField(const std::string& member) {
  const pb::FieldDescriptor* field = v1::Config::descriptor()->FindFieldByName(member);
  return field != nullptr ? field : v1::Config::descriptor()->FindFieldByCamelcaseName(member);
}

absl::StatusOr<v1::Config> ParseJson(const std::string& text, const std::string& file) {
  std::vector<JsonPiece> pieces;
  EXPARSE_RETURN_IF_ERROR(OutlineJson(text, file, pieces));
  v1::Config config;
  const std::string problem = JsonProblem(text, config);
  if (problem.empty()) {
    return Check(std::move(config), file, [&](const SpecLocation& where) {
      const auto it = std::find_if(pieces.begin(), pieces.end(), [&](const JsonPiece& piece) {
        return piece.index == where.index &&
               ConfigField(piece.member) == SectionField(where.section);
      });
      return it == pieces.end() ? 1 : LineAt(text, it->start);
    });
  }
  for (const JsonPiece& piece : pieces) {
    v1::FeatureSpec spec;
    std::string cause;
    if (ConfigField(piece.member) == nullptr) {
      cause = "unknown field " + Quote(piece.member);
    } else if (piece.index >= 0) {
      cause = JsonProblem(text.substr(piece.start, piece.end - piece.start), spec);
    }
    if (!cause.empty()) return At(file, LineAt(text, piece.start), cause);
  }
  return At(file, 1, problem);
}

// Text format.

class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (!cause.empty()) return;
    cause = std::string(message);
    at_line = std::max(line, 0) + 1;
  }

  std::string cause;
  int at_line = 1;
};

int LineOf(const pb::TextFormat::ParseInfoTree& places, const pb::FieldDescriptor* field,
           int index) {
// Protobuf 3.21 has only the call that later releases deprecate.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return std::max(places.GetLocation(field, index).line, 0) + 1;
#pragma GCC diagnostic pop
}

absl::Status ParseTextFormat(const std::string& text, const std::string& file, bool allow_unknown,
                             pb::TextFormat::ParseInfoTree& places, pb::Message& message) {
  FirstError errors;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.WriteLocationsTo(&places);
  parser.AllowUnknownField(allow_unknown);
  parser.SetRecursionLimit(kMaxTextNesting);
  return parser.ParseFromString(text, &message) ? absl::OkStatus()
                                                : At(file, errors.at_line, errors.cause);
}

absl::StatusOr<v1::Config> FromSchema(const tfx::v1::Schema& schema,
                                      const pb::TextFormat::ParseInfoTree& places,
                                      const std::string& file) {
  absl::StatusOr<v1::Config> config = ConfigFromSchema(schema);
  if (config.ok()) config = Canonicalize(*std::move(config));
  if (config.ok()) return config;
  const std::string feature = ErrorOf(config.status()).feature();
  const auto line_in = [&](const auto& declared, const char* field) {
    for (int i = 0; i < declared.size(); ++i) {
      if (declared[i].name() != feature) continue;
      return LineOf(places, tfx::v1::Schema::descriptor()->FindFieldByName(field), i);
    }
    return 1;
  };
  return At(file,
            std::max(line_in(schema.feature(), "feature"),
                     line_in(schema.sparse_feature(), "sparse_feature")),
            config.status());
}

absl::StatusOr<v1::Config> ParseText(const std::string& text, const std::string& file) {
  v1::Config config;
  pb::TextFormat::ParseInfoTree places;
  absl::Status as_config = ParseTextFormat(text, file, /*allow_unknown=*/false, places, config);
  if (as_config.ok()) {
    return Check(std::move(config), file, [&](const SpecLocation& where) {
      return LineOf(places, SectionField(where.section), where.index);
    });
  }
  // A config and a schema have no top-level field in common.
  if (config.ByteSizeLong() > 0) return as_config;
  tfx::v1::Schema schema;
  pb::TextFormat::ParseInfoTree schema_places;
  absl::Status as_schema =
      ParseTextFormat(text, file, /*allow_unknown=*/true, schema_places, schema);
  if (schema.ByteSizeLong() == 0) return as_config;
  if (!as_schema.ok()) return as_schema;
  return FromSchema(schema, schema_places, file);
}

std::string CompactJson(const pb::Message& message) {
  pb::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  std::ignore = pb::util::MessageToJsonString(message, &json, options);  // Fails only on an Any.
  return json;
}

}  // namespace

absl::StatusOr<v1::Config> ParseConfigText(std::string text, const std::string& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (!IsUtf8(text) || text.find('\0') != std::string::npos) {
    return At(file, 1, "the file is not UTF-8 text; save it as UTF-8");
  }
  // Old Mac line ends would let one comment swallow the rest of the file.
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  const absl::string_view content = absl::StripLeadingAsciiWhitespace(text);
  // Text format starts with neither, so a slash is a comment in what was meant as JSON.
  const bool is_json = content.find_first_of("{/") == 0;
  return is_json ? ParseJson(text, file) : ParseText(text, file);
}

absl::StatusOr<v1::Config> ReadConfigFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::error_code ignored;
  if (!file || std::filesystem::is_directory(path, ignored)) {
    return Refusal(v1::REASON_INVALID_CONFIG, absl::StrCat(Abridge(path, kMaxCauseBytes), ": ",
                                                           std::strerror(file ? EISDIR : errno)));
  }
  std::ostringstream text;
  text << file.rdbuf();
  return ParseConfigText(text.str(), path);
}

absl::StatusOr<std::shared_ptr<const Plan>> CompileConfigFile(const std::string& path) {
  const absl::StatusOr<v1::Config> config = ReadConfigFile(path);
  if (!config.ok()) return config.status();
  return Plan::Compile(*config);
}

std::string ConfigToJson(const v1::Config& config) {
  std::string json = absl::StrCat("{\n  \"kind\": ", nlohmann::json(config.kind()).dump());
  if (config.value_statistics()) json += ",\n  \"value_statistics\": true";
  for (const v1::Section section : kSections) {
    std::string lines;
    for (const v1::FeatureSpec& spec : SpecsOf(config, section)) {
      absl::StrAppend(&lines, lines.empty() ? "" : ",", "\n    ", CompactJson(spec));
    }
    if (!lines.empty())
      absl::StrAppend(&json, ",\n  \"", SectionField(section)->name(), "\": [", lines, "\n  ]");
  }
  return json + "\n}\n";
}

}  // namespace exparse

#include "core/config/config_file.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/compile/compiler.h"
#include "core/config/canonical.h"
#include "core/config/document.h"
#include "core/config/tfx_schema.h"
#include "core/config/vocabulary_file.h"
#include "core/error.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

constexpr size_t kMaxCauseBytes = 300;

// Prefixes the cause with its place. A binary file has no line.
absl::Status At(const std::string& file, std::optional<int> line, const absl::Status& cause) {
  if (absl::IsResourceExhausted(cause) || absl::IsCancelled(cause)) return cause;
  v1::Error error = ErrorOf(cause);
  error.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  error.set_reason(v1::REASON_INVALID_CONFIG);
  const std::string text =
      absl::StrReplaceAll(Abridge(error.message(), kMaxCauseBytes), {{"\n", " "}, {"\r", ""}});
  error.set_message(absl::StrCat(Printable(Abridge(file, kMaxCauseBytes)),
                                 line ? absl::StrCat(":", *line) : "", ": ", Printable(text)));
  return ToStatus(error);
}

int LineOf(const Document& document, const pb::FieldDescriptor* field, int index) {
  const auto it = document.lines.find(field);
  const bool known = it != document.lines.end() && index >= 0 && index < std::ssize(it->second);
  return known ? it->second[static_cast<size_t>(index)] : 1;
}

// The line that declares the feature, or else the first group of representations.
int LineInSchema(const Document& document, const std::string& name) {
  using tfx::v1::Schema;
  const auto line = [&](int number, int index) {
    return LineOf(document, Schema::descriptor()->FindFieldByNumber(number), index);
  };
  const Schema& schema = *document.schema;
  for (int i = 0; i < schema.sparse_feature_size(); ++i) {
    if (schema.sparse_feature(i).name() == name) return line(Schema::kSparseFeatureFieldNumber, i);
  }
  for (int i = 0; i < schema.feature_size(); ++i) {
    if (schema.feature(i).name() == name) return line(Schema::kFeatureFieldNumber, i);
  }
  return name.empty() ? 1 : line(Schema::kTensorRepresentationGroupFieldNumber, 0);
}

struct ConfigReader {
  absl::StatusOr<PackedConfig> Read(std::string text) const;
  absl::StatusOr<PackedConfig> FromText(std::string text) const;
  absl::StatusOr<PackedConfig> FromSchema(tfx::v1::Schema& schema) const;
  absl::StatusOr<PackedConfig> FromConfig(v1::Config config, SpecLocation& where) const;

  const std::string& file;
  bool is_on_disk;  // Only then may it name other files.
  const ConfigFileOptions& options;
  Meter& meter;
};

absl::StatusOr<PackedConfig> ConfigReader::FromSchema(tfx::v1::Schema& schema) const {
  if (options.environment) EXPARSE_RETURN_IF_ERROR(KeepEnvironment(*options.environment, schema));
  absl::StatusOr<v1::Config> config = ConfigFromSchema(schema, meter.allowance());
  if (!config.ok()) return config.status();
  return Canonicalize(*std::move(config), meter);
}

absl::StatusOr<PackedConfig> ConfigReader::FromConfig(v1::Config config,
                                                      SpecLocation& where) const {
  if (options.environment)
    return absl::InvalidArgumentError("only a TFX schema has environments, and this is a config");
  const WordFileReader read_words = [&](const std::string& name) {
    return ReadVocabularyFile(file, name, options.watcher, meter);
  };
  return Canonicalize(std::move(config), meter, &where, is_on_disk ? read_words : nullptr);
}

// The most memory that reading text takes: its copies, and each message, string and number.
size_t BytesToRead(const std::string& text) {
  size_t bytes = 5 * text.size();
  for (const char c : text) {
    if (c == '{' || c == '<') bytes += 320;
    if (c == '"' || c == '\'') bytes += 24;
    if (c == ',' || c == ':') bytes += 32;
  }
  return bytes;
}

absl::StatusOr<PackedConfig> ConfigReader::FromText(std::string text) const {
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (!IsUtf8(text) || text.find('\0') != std::string::npos) {
    return At(file, 1,
              absl::InvalidArgumentError("the file is neither UTF-8 text nor a whole binary TFX "
                                         "schema; if it is text, save it as UTF-8"));
  }
  if (!meter.allowance().Take(BytesToRead(text))) return WhyStopped(meter.allowance());
  // Old Mac line ends would let one comment swallow the rest of the file.
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  // Text format starts with neither, so a slash is a comment in what was meant as JSON.
  const bool is_json = absl::StripLeadingAsciiWhitespace(text).find_first_of("{/") == 0;
  SpecLocation where;
  if (auto tfds = is_json ? ConfigFromTfds(text, options.tfds, meter.allowance()) : std::nullopt) {
    absl::StatusOr<PackedConfig> config =
        tfds->ok() ? FromConfig(**std::move(tfds), where) : tfds->status();
    return config.ok() ? std::move(config) : At(file, std::nullopt, config.status());
  }
  Document document;
  if (const auto error = is_json ? ReadJson(text, document) : ReadTextFormat(text, document))
    return At(file, error->line, absl::InvalidArgumentError(error->cause));

  absl::StatusOr<PackedConfig> config = document.schema
                                            ? FromSchema(*document.schema)
                                            : FromConfig(std::move(document.config), where);
  if (config.ok()) return config;
  if (document.schema)
    return At(file, LineInSchema(document, ErrorOf(config.status()).feature()), config.status());
  return At(file, where.index < 0 ? 1 : LineOf(document, SectionField(where.section), where.index),
            config.status());
}

// Protobuf reads many messages as a schema without complaint, but only a schema gives its
// features a type. A type is one of the bytes 1 to 4, which text does not hold.
absl::StatusOr<bool> ReadBinarySchema(const std::string& bytes, tfx::v1::Schema& schema,
                                      Meter& meter) {
  if (bytes.find_first_of("\1\2\3\4") == std::string::npos) return false;
  const absl::StatusOr<DecodedSize> size = MeasureMessage(bytes, *schema.GetDescriptor(), meter);
  if (!size.ok()) return false;
  if (!meter.allowance().Take(size->bytes)) return WhyStopped(meter.allowance());
  return schema.ParseFromString(bytes) &&
         std::any_of(schema.feature().begin(), schema.feature().end(),
                     [](const auto& feature) { return feature.has_name() && feature.has_type(); });
}

absl::StatusOr<PackedConfig> ConfigReader::Read(std::string text) const {
  tfx::v1::Schema schema;
  const absl::StatusOr<bool> is_binary = ReadBinarySchema(text, schema, meter);
  if (!is_binary.ok()) return is_binary.status();
  if (!*is_binary) return FromText(std::move(text));
  absl::StatusOr<PackedConfig> config = FromSchema(schema);
  if (!config.ok()) return At(file, std::nullopt, config.status());
  return config;
}

std::string CompactJson(const pb::Message& message) {
  pb::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  std::ignore = pb::util::MessageToJsonString(message, &json, options);  // Fails only on an Any.
  // Protobuf writes a negative zero as -0, which readers of JSON take for the integer 0.
  std::string exact;
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    if (!in_string && json[at] != '.' && exact.ends_with("-0") && !absl::ascii_isdigit(json[at]))
      exact += ".0";
    exact += json[at];
    if (json[at] == '"') in_string = !in_string;
    if (json[at] == '\\') exact += json[++at];
  }
  return exact;
}

absl::StatusOr<v1::Config> Unpacked(const absl::StatusOr<PackedConfig>& packed) {
  if (!packed.ok()) return packed.status();
  return packed->Unpack();
}

}  // namespace

absl::StatusOr<PackedConfig> ParseConfigText(std::string text, const std::string& file,
                                             Meter& meter, const ConfigFileOptions& options) {
  return ConfigReader{file, /*is_on_disk=*/false, options, meter}.Read(std::move(text));
}

absl::StatusOr<v1::Config> ParseConfigText(std::string text, const std::string& file) {
  Allowance unlimited;
  Meter meter(unlimited);
  return Unpacked(ParseConfigText(std::move(text), file, meter));
}

absl::StatusOr<PackedConfig> ReadConfigFile(const std::string& path, Meter& meter,
                                            const ConfigFileOptions& options) {
  absl::StatusOr<std::string> text = ReadWholeFile(path, meter);
  if (!text.ok()) return At(path, std::nullopt, text.status());
  return ConfigReader{path, /*is_on_disk=*/true, options, meter}.Read(*std::move(text));
}

absl::StatusOr<v1::Config> ReadConfigFile(const std::string& path) {
  Allowance unlimited;
  Meter meter(unlimited);
  return Unpacked(ReadConfigFile(path, meter));
}

absl::StatusOr<std::shared_ptr<const Plan>> CompileConfigFile(const std::string& path) {
  Allowance unlimited;
  Meter meter(unlimited);
  absl::StatusOr<CheckedConfig> checked = CheckConfig(ReadConfigFile(path, meter), meter);
  if (!checked.ok()) return checked.status();
  return BuildPlan(*std::move(checked), meter);
}

std::string ConfigToJson(const v1::Config& config) {
  std::string json = absl::StrCat("{\n  \"kind\": ", nlohmann::json(config.kind()).dump());
  if (config.value_statistics()) json += ",\n  \"value_statistics\": true";
  for (const v1::Section section : kSections) {
    std::string lines;
    for (const v1::FeatureSpec& spec : SpecsOf(config, section)) {
      absl::StrAppend(&lines, lines.empty() ? "" : ",", "\n    ", Printable(CompactJson(spec)));
    }
    if (!lines.empty())
      absl::StrAppend(&json, ",\n  \"", SectionField(section)->name(), "\": [", lines, "\n  ]");
  }
  return json + "\n}\n";
}

}  // namespace exparse

// The readers of config files and of TFRecord files.

#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/allowance.h"
#include "core/base/text.h"
#include "core/compile/compiler.h"
#include "core/config/canonical.h"
#include "core/config/config_file.h"
#include "exparse/tfx/v1/schema.pb.h"
#include "tests/fuzz/targets.h"
#include "tests/support/heap_watch.h"
#include "tests/support/random_case.h"
#include "tests/support/record_files.h"

namespace exparse::testing {
namespace {

constexpr char kSeedSchema[] = R"(
feature { name: "d" type: FLOAT presence { min_fraction: 1 } shape { dim { size: 2 } } }
feature { name: "i" type: INT int_domain { min: 0 max: 9 } }
feature { name: "v" type: BYTES string_domain { value: [] } lifecycle_stage: BETA }
sparse_feature { name: "s" index_feature { name: "i" } value_feature { name: "v" } }
feature { name: "##SEQUENCE##" type: STRUCT struct_domain { feature { name: "l" type: INT } } }
tensor_representation_group { key: "" value {
  tensor_representation { key: "a" value { dense_tensor {
    column_name: "i" shape { dim { size: 3 } } default_value { int_value: 1 } } } }
  tensor_representation { key: "b" value { ragged_tensor {
    feature_path { step: "d" } partition { row_length: "i" } } } } } })";

Finding FuzzConfigFile(std::string_view input) {
  // Protobuf builds its tables for text and for JSON on first use.
  [[maybe_unused]] static const bool warm =
      ParseConfigText(kSeedSchema, "").ok() && ParseConfigText(R"({"feature": [{}]})", "").ok();
  // Protobuf's JSON parser also makes tables of its own for each text.
  constexpr size_t kUncharged = size_t{256} << 10;
  Allowance allowance(size_t{1} << 20);
  Meter meter(allowance);
  const HeapWatch heap;
  const absl::StatusOr<PackedConfig> config = ParseConfigText(std::string(input), "f", meter);
  if (heap.peak() > allowance.taken() + kUncharged)
    return absl::StrCat("it took ", heap.peak(), " bytes, and was charged ", allowance.taken());
  if (!config.ok()) {
    const std::string message(config.status().message());
    const bool names_file = message.starts_with("f:") || absl::IsResourceExhausted(config.status());
    return names_file && IsUtf8(message) && Printable(message) == message
               ? Finding()
               : "an error is not one clean line that names the file";
  }
  // JSON has one NaN, so the ID is stable from the first copy on.
  const std::string json = ConfigToJson(config->Unpack());
  const absl::StatusOr<v1::Config> copy = ParseConfigText(json, "f");
  if (!copy.ok()) return "it cannot read what it writes: " + copy.status().ToString();
  return ConfigToJson(*copy) == json ? Finding() : "writing and reading changes it";
}

std::vector<std::string> ConfigFileSeeds() {
  namespace pb = google::protobuf;
  tfx::v1::Schema schema;
  std::string json;
  std::ignore = pb::TextFormat::ParseFromString(kSeedSchema, &schema);
  std::ignore = pb::util::MessageToJsonString(schema, &json);
  std::vector<std::string> seeds = {
      kSeedSchema, json, schema.SerializeAsString(),
      std::string("\xEF\xBB\xBF# Note.\r\nannotation { extra_metadata { [a.b/c] { d: [] } } }") +
          " feature { name: 'a' type: INT }",
      R"({"annotation": {"extraMetadata": [{"@type": "a.b/c"}]}, "feature": [{"name": "a", "type": 2}]})"};
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Choices choices(seed);
    const v1::Config config = RandomCase(choices).config;
    if (config.ByteSizeLong() > 300) continue;
    seeds.push_back(ConfigToJson(config));
    std::ignore = pb::TextFormat::PrintToString(config, &seeds.emplace_back());
  }
  return seeds;
}

// No fuzzer can make checksums agree, so the input says what to write, and then how to damage it.
Finding FuzzTfRecord(std::string_view input) {
  Choices choices(input);
  std::vector<std::string> records(choices.Below(5));
  for (std::string& record : records)
    record.assign(choices.Bits(choices.Pick({3, 8, 16})), static_cast<char>(choices.Bits(8)));
  std::string bytes = Framed(records);
  const bool false_length = choices.OneIn(4);
  if (false_length) bytes += FalseLength(1 + choices.Bits(choices.Pick({8, 24, 30, 63})));
  const size_t plain_bytes = bytes.size();
  if (const size_t form = choices.Below(4); form > 0) {
    const size_t cut = form == 3 ? choices.Bits(16) % (bytes.size() + 1) : bytes.size();
    bytes = Deflate(bytes.substr(0, cut), form != 1) +
            (form == 3 ? Deflate(bytes.substr(cut), true) : "");
  }
  const std::string whole = bytes;
  for (size_t edits = choices.Below(4); edits > 0 && !bytes.empty(); --edits) {
    const size_t at = choices.Bits(16) % bytes.size();
    if (choices.OneIn(4)) bytes.resize(at);
    bytes.replace(at, choices.Below(2), choices.Below(3), static_cast<char>(choices.Bits(8)));
  }

  const Source source = MemorySource(bytes, bytes.size() / choices.Pick({1, 3, 40}) + 1);
  const HeapWatch heap;
  const FileContents got = ReadAll(source);
  // Damaged compressed data may inflate to a thousand times its size.
  if (heap.peak() >
      8 * plain_bytes + (bytes == whole ? 0 : 4096 * bytes.size()) + (size_t{1} << 20))
    return absl::StrCat("it took ", heap.peak(), " bytes");
  for (const std::string& record : got.records) {
    if (std::ranges::count(records, record) == 0) return "it gave a record that was not written";
  }
  if (bytes == whole && (got.records != records || got.error.has_value() != false_length))
    return "a whole file gave " + (got.error ? got.error->message : "no error");
  return !got.error || got.error->place.number == got.records.size()
             ? Finding()
             : "an error has the wrong place";
}

}  // namespace

const FuzzTarget kFuzzConfigFile = {"config_file", FuzzConfigFile, ConfigFileSeeds};
const FuzzTarget kFuzzTfRecord = {
    "tfrecord", FuzzTfRecord, [] { return std::vector<std::string>{"", "\3\1\5a\1\7b\1\1c\1\2"}; }};

}  // namespace exparse::testing

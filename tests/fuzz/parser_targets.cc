#include "tests/fuzz/targets.h"

#include <vector>

#include <algorithm>
#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/config/canonical.h"
#include "core/config/config_file.h"
#include "tests/support/context_oracle.h"
#include "tests/support/encoder_oracle.h"
#include "tests/support/oracle.h"
#include "tests/support/wire_writer.h"

namespace exparse::testing {
namespace {

std::vector<NamedParser>& Parsers() {
  static auto* const parsers = new std::vector(EveryParser({new ThreadPool(2)}));
  return *parsers;
}

std::optional<std::string> Check(const Case& test) { return FindDisagreement(test, Parsers()); }

// A byte of options, a serialized Config and then records, each of which ends at this.
constexpr std::string_view kFuzzSeparator = "\xFE\xED\xFA\xCE";

// The model leaves out what only TFDS's folders use, which TFDS itself is the oracle for.
bool IsModelled(const v1::Config& canonical) {
  bool is_modelled = true;
  for (const v1::Section section : kSections) {
    ForEachSpec(canonical, section, [&](const v1::FeatureSpec& spec) {
      const bool is_other_cast =
          spec.decode() == "int64" && spec.dtype() != "float32" && spec.dtype() != "int32";
      is_modelled &= !is_other_cast && spec.decode() != "float32" && spec.decode() != "zlib" &&
                     spec.dtype() != "bool" && spec.ragged().tensor_shape().empty();
    });
  }
  return is_modelled;
}

// With no model, the parsers must still agree with each other.
std::optional<std::string> CompareParsers(const Case& test) {
  const auto plan = *Plan::Compile(test.config);
  Result first;
  const absl::Status status =
      Parser({.fast_path = false}).Parse(*plan, RecordBatch(test.records), test.options, first);
  Result fast;
  const bool agree =
      Parser().Parse(*plan, RecordBatch(test.records), test.options, fast).code() == status.code();
  return agree && fast.tensors == first.tensors ? std::nullopt
                                                : std::optional("the fast path differs");
}

std::optional<std::string> FuzzBytes(std::string_view input) {
  if (input.empty()) return std::nullopt;
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(input.substr(1)), std::string(kFuzzSeparator));
  Case test;
  test.records.assign(parts.begin() + 1, parts.end());
  test.options.skip_bad_records = (input[0] & 1) != 0;
  test.options.single = (input[0] & 2) != 0 && test.records.size() == 1;
  test.options.compact_indices = (input[0] & 4) != 0;
  test.options.max_output_bytes = size_t{1} << 16;
  if (!test.config.ParseFromString(parts[0])) return std::nullopt;

  const absl::StatusOr<v1::Config> canonical = Canonicalize(test.config);
  if (!canonical.ok()) {
    return IsUtf8(std::string(canonical.status().message()))
               ? std::nullopt
               : std::optional("an error is not UTF-8");
  }
  const absl::StatusOr<v1::Config> again = Canonicalize(*canonical);
  if (!again.ok() || ConfigId(*again) != ConfigId(*canonical))
    return "the canonical form is not stable";
  return IsModelled(*canonical) ? Check(test) : CompareParsers(test);
}

std::optional<std::string> FuzzChoices(std::string_view input) {
  Choices choices(input);
  return Check(RandomCase(choices));
}

Finding FuzzContext(std::string_view input) {
  Choices choices(input);
  return CheckRandomContext(choices, Parsers()).problem;
}

Finding FuzzEncoder(std::string_view input) {
  Choices choices(input);
  return CheckRandomColumns(choices);
}

// Random bytes, from which choices make cases of some size.
std::vector<std::string> NoiseSeeds() {
  Choices noise(uint64_t{0});
  std::vector<std::string> seeds(64, std::string(2048, 0));
  for (std::string& seed : seeds)
    std::ranges::generate(seed, [&] { return static_cast<char>(noise.Bits(8)); });
  return seeds;
}

std::vector<std::string> BytesSeeds() {
  constexpr uint64_t kTries = 3000;
  constexpr size_t kMaxBytes = 1500;
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < kTries; ++seed) {
    Choices choices(seed);
    const Case test = RandomCase(choices);
    std::string input = static_cast<char>(seed) + test.config.SerializeAsString();
    for (const std::string& record : test.records) input.append(kFuzzSeparator).append(record);
    if (input.size() <= kMaxBytes && !test.records.empty()) seeds.push_back(input);
  }
  const absl::StatusOr<v1::Config> shaped = ParseConfigText(R"(
      features { name: "a" dtype: "int16" decode: "zlib" ragged { tensor_shape: [-1, 1] tensor_list: true } }
      features { name: "b" dtype: "bool" decode: "int64" ragged { tensor_shape: [-1, -1] shape_key: "s" } })",
                                                            "");
  const std::string two_zeros("\x78\x01\x01\x02\x00\xFD\xFF\x00\x00\x00\x02\x00\x01", 13);
  seeds.push_back('\1' + shaped->SerializeAsString() + std::string(kFuzzSeparator) +
                  Example(Entry("a", Strings({two_zeros})) + Entry("b", Ints({0, 1})) +
                          Entry("s", Ints({2, 1}))));
  return seeds;
}

}  // namespace

const FuzzTarget kFuzzBytes = {"bytes", FuzzBytes, BytesSeeds};
const FuzzTarget kFuzzChoices = {"choices", FuzzChoices, NoiseSeeds};
const FuzzTarget kFuzzContext = {"context", FuzzContext, NoiseSeeds};
const FuzzTarget kFuzzEncoder = {"encoder", FuzzEncoder, NoiseSeeds};

}  // namespace exparse::testing

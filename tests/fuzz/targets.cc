#include "tests/fuzz/targets.h"

#include <vector>

#include "absl/strings/str_split.h"
#include "core/text.h"
#include "tests/support/oracle.h"

namespace exparse::testing {
namespace {

std::optional<std::string> Check(const Case& test) {
  static auto* const parsers = new std::vector(EveryParser({new ThreadPool(2)}));
  return FindDisagreement(test, *parsers);
}

}  // namespace

std::optional<std::string> FuzzBytes(std::string_view input) {
  if (input.empty()) return std::nullopt;
  const std::vector<std::string> parts =
      absl::StrSplit(std::string(input.substr(1)), std::string(kFuzzSeparator));
  Case test;
  test.records.assign(parts.begin() + 1, parts.end());
  test.options.skip_bad_records = (input[0] & 1) != 0;
  test.options.single = (input[0] & 2) != 0 && test.records.size() == 1;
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
  return Check(test);
}

std::optional<std::string> FuzzChoices(std::string_view input) {
  Choices choices(input);
  return Check(RandomCase(choices));
}

}  // namespace exparse::testing

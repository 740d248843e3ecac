// What the fuzzers run. Each returns what is wrong with the outcome, if anything.

#ifndef EXPARSE_TESTS_FUZZ_TARGETS_H_
#define EXPARSE_TESTS_FUZZ_TARGETS_H_

#include <optional>
#include <string>
#include <string_view>

namespace exparse::testing {

// The input is taken as it is: a byte of options, a serialized Config and then records,
// each of which ends at kFuzzSeparator.
inline constexpr std::string_view kFuzzSeparator = "\xFE\xED\xFA\xCE";
std::optional<std::string> FuzzBytes(std::string_view input);

// The input makes the choices of RandomCase, which reaches deep into valid records.
std::optional<std::string> FuzzChoices(std::string_view input);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_FUZZ_TARGETS_H_

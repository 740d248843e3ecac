// Checks the parser against libprotobuf and the plain converter.

#ifndef EXPARSE_TESTS_SUPPORT_ORACLE_H_
#define EXPARSE_TESTS_SUPPORT_ORACLE_H_

#include <optional>
#include <string>
#include <vector>

#include "core/parser.h"
#include "tests/support/random_case.h"

namespace exparse::testing {

struct NamedParser {
  std::string name;
  Parser parser;
};

// The general path, and the fast path for each SIMD target that this CPU runs; then the
// best target on each of `pools`, splitting even the smallest batch.
std::vector<NamedParser> EveryParser(const std::vector<ThreadPool*>& pools);

// How the features' counts and moments differ, if they do.
std::optional<std::string> CompareStatistics(const Statistics& want, const Statistics& got);

// Whatever libprotobuf accepts must give the plain converter's tensors or its error.
// What libprotobuf refuses must be refused, unless it accepts the record once the
// unrequested and overridden entries are taken out. And the parsers must agree with each
// other to the letter, at a cost in proportion to the input and the output. Returns what is wrong,
// if anything.
std::optional<std::string> FindDisagreement(const Case& test, std::vector<NamedParser>& parsers);
// The same with the case's config already compiled, on just these parsers.
std::optional<std::string> FindDisagreement(const Plan& plan, const Case& test,
                                            absl::Span<NamedParser* const> parsers);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_ORACLE_H_

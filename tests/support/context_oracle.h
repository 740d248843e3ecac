// Checks a shared context against the same bytes joined to each record.

#ifndef EXPARSE_TESTS_SUPPORT_CONTEXT_ORACLE_H_
#define EXPARSE_TESTS_SUPPORT_CONTEXT_ORACLE_H_

#include <optional>
#include <string>
#include <vector>

#include "tests/support/oracle.h"

namespace exparse::testing {

struct ContextOutcome {
  std::optional<std::string> problem;
  bool was_shared =
      false;  // The batch parsed with some of the context's values, and with no joining.
};

// Makes a random case, with one of its records as the context. Every parser must give what the
// first gives for the joined records: tensors, counts and errors.
ContextOutcome CheckRandomContext(Choices& choices, std::vector<NamedParser>& parsers);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_CONTEXT_ORACLE_H_

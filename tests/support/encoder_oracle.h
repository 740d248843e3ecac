// Checks the encoder against libprotobuf and the parser.

#ifndef EXPARSE_TESTS_SUPPORT_ENCODER_ORACLE_H_
#define EXPARSE_TESTS_SUPPORT_ENCODER_ORACLE_H_

#include <optional>
#include <string>

#include "tests/support/choices.h"

namespace exparse::testing {

// Encodes random columns. Each record must be what libprotobuf writes for the message that was
// meant, and parsing the records must give the values back. Returns what is wrong, if anything.
std::optional<std::string> CheckRandomColumns(Choices& choices);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_ENCODER_ORACLE_H_

// Generates a config, and records for it in every legal encoding.

#ifndef EXPARSE_TESTS_SUPPORT_RANDOM_CASE_H_
#define EXPARSE_TESTS_SUPPORT_RANDOM_CASE_H_

#include <string>
#include <vector>

#include "core/parse_options.h"
#include "exparse/v1/config.pb.h"
#include "tests/support/choices.h"

namespace exparse::testing {

struct Case {
  v1::Config config;                 // Valid.
  std::vector<std::string> records;  // Some do not match the config, and some are damaged.
  ParseOptions options;
  // No map has a key twice, so the count of a record's keys is exact.
  bool keys_are_distinct = false;
};

Case RandomCase(Choices& choices);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_RANDOM_CASE_H_

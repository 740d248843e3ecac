// Writes small generated cases as inputs for FuzzBytes, which could not find valid
// configs by itself in good time.

#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/targets.h"
#include "tests/support/random_case.h"

int main(int argc, char** argv) {
  using exparse::testing::kFuzzSeparator;
  constexpr uint64_t kTries = 5000;
  constexpr size_t kMaxBytes = 1500;
  if (argc != 2) return 2;
  for (uint64_t seed = 0; seed < kTries; ++seed) {
    exparse::testing::Choices choices(seed);
    const exparse::testing::Case test = RandomCase(choices);
    std::string input = static_cast<char>(seed) + test.config.SerializeAsString();
    for (const std::string& record : test.records) input.append(kFuzzSeparator).append(record);
    if (input.size() > kMaxBytes || test.records.empty()) continue;
    if (!(std::ofstream(absl::StrCat(argv[1], "/seed-", seed), std::ios::binary) << input))
      return 1;
  }
}

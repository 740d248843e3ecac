// libFuzzer's entry point, for the function that EXPARSE_FUZZ_TARGET names.

#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (const auto problem =
          exparse::testing::EXPARSE_FUZZ_TARGET({reinterpret_cast<const char*>(data), size})) {
    std::cout << *problem << '\n' << std::flush;
    std::abort();
  }
  return 0;
}

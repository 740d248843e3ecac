// libFuzzer's entry points, for the target that the environment's EXPARSE_FUZZ_TARGET names.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "core/buffer.h"
#include "tests/fuzz/targets.h"

namespace {

const exparse::testing::FuzzTarget* target = nullptr;

}  // namespace

// If EXPARSE_FUZZ_SEEDS names a folder, it first writes the target's seeds there.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("EXPARSE_FUZZ_TARGET");
  for (const exparse::testing::FuzzTarget* candidate : exparse::testing::AllFuzzTargets()) {
    if (name != nullptr && std::string_view(name) == candidate->name) target = candidate;
  }
  if (target == nullptr) {
    std::cout << "set EXPARSE_FUZZ_TARGET to a name from tests/fuzz/targets.h\n";
    std::exit(2);
  }
  // The buffer pool allocates its table on first use, which must not count against an input.
  exparse::Buffer::TrimPool();
  if (const char* folder = std::getenv("EXPARSE_FUZZ_SEEDS")) {
    size_t number = 0;
    for (const std::string& seed : target->seeds())
      std::ofstream(absl::StrCat(folder, "/seed-", number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (const auto finding = target->run({reinterpret_cast<const char*>(data), size})) {
    std::cout << "finding: " << *finding << '\n' << std::flush;
    std::abort();
  }
  return 0;
}

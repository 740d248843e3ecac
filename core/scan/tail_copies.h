// Gives slack to the last entries of records that have none, so that the rest is read in place.

#ifndef EXPARSE_CORE_SCAN_TAIL_COPIES_H_
#define EXPARSE_CORE_SCAN_TAIL_COPIES_H_

#include <cstddef>
#include <string_view>
#include <vector>

#include "core/base/allowance.h"
#include "core/buffer.h"

namespace exparse {

// A copy stays in place until Clear.
class TailCopies {
 public:
  void Clear() {
    for (Buffer& page : pages_) page.Resize(0);
    page_ = 0;
    origins_.Resize(0);
  }
  // Forgets where the copies so far came from.
  void ForgetOrigins() { origins_.Resize(0); }

  // Returns a copy of `bytes` with slack after it, or null if the job has stopped.
  [[nodiscard]] const char* Copy(std::string_view bytes, Meter& meter);

  // The place in a record that `at` was copied from, or `at` if it is in no copy.
  const char* Origin(const char* at) const;

 private:
  struct Copied {
    uintptr_t copy;
    std::string_view origin;
  };

  std::vector<Buffer> pages_;
  size_t page_ = 0;
  Buffer origins_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_SCAN_TAIL_COPIES_H_

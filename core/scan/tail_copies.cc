#include "core/scan/tail_copies.h"

#include <algorithm>
#include <bit>

#include "core/record_batch.h"

namespace exparse {

const char* TailCopies::Copy(std::string_view bytes, Meter& meter) {
  constexpr size_t kFirstPageBytes = 2048;
  constexpr size_t kMostDoublings = 7;
  Allowance& allowance = meter.allowance();
  const size_t needed = bytes.size() + kSlack;
  for (; page_ == pages_.size() || needed >= pages_[page_].capacity() - pages_[page_].size();
       ++page_) {
    if (page_ == pages_.size()) {
      if (!allowance.Fit(pages_, std::bit_ceil(page_ + 1))) return nullptr;
      pages_.emplace_back();
    }
    if (pages_[page_].size() > 0) continue;
    if (!pages_[page_].Reserve(std::max(needed, kFirstPageBytes << std::min(page_, kMostDoublings)),
                               allowance))
      return nullptr;
    break;
  }
  Buffer& page = pages_[page_];
  char* const copy = page.end();
  // A byte between copies tells the end of one from the start of the next.
  page.Resize(page.size() + bytes.size() + 1);
  const bool copied =
      origins_.Append(Copied{reinterpret_cast<uintptr_t>(copy), bytes}, allowance) &&
      meter.Copy(copy, bytes.data(), bytes.size());
  return copied ? copy : nullptr;
}

const char* TailCopies::Origin(const char* at) const {
  for (const Copied& copied : origins_.as<const Copied>()) {
    const size_t offset = reinterpret_cast<uintptr_t>(at) - copied.copy;
    if (offset <= copied.origin.size()) return copied.origin.data() + offset;
  }
  return at;
}

}  // namespace exparse

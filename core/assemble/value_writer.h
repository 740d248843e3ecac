// Write staged elements and padding into one chunk's part of a tensor. The two
// writers have the same methods, so each layout is written once for both.

#ifndef EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_
#define EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/types/span.h"
#include "core/decode/cell.h"
#include "core/decode/staging.h"

namespace exparse {

class NumberWriter {
 public:
  NumberWriter(const char* staged, size_t width, std::string_view fill, char* out)
      : staged_(staged),
        width_(width),
        fill_(fill),
        out_(out),
        fill_is_zero_(fill.find_first_not_of('\0') == std::string_view::npos) {}

  // Writes the next `count` staged elements.
  void Copy(size_t count) {
    out_ = std::copy_n(staged_, count * width_, out_);
    staged_ += count * width_;
  }

  // Writes `count` elements of padding: a whole number of fills.
  void Pad(size_t count) {
    if (fill_is_zero_) {
      std::memset(out_, 0, count * width_);
    } else {
      Repeat(fill_, count * width_, out_);
    }
    out_ += count * width_;
  }

 private:
  const char* staged_;
  size_t width_;
  std::string_view fill_;
  char* out_;
  bool fill_is_zero_;
};

class StringWriter {
 public:
  // Writes the bytes to content[start, end), and each string's end to `ends`.
  StringWriter(absl::Span<const StringRef> staged, absl::Span<const StringRef> fill, char* content,
               size_t start, size_t end, int32_t* ends)
      : staged_(staged), fill_(fill), content_(content), at_(start), end_(end), ends_(ends) {}

  void Copy(size_t count) {
    Write(staged_, count);
    staged_.remove_prefix(count);
  }

  void Pad(size_t count) {
    if (fill_.size() == 1 && fill_[0].size == 0) {
      ends_ = std::fill_n(ends_, count, static_cast<int32_t>(at_));
      return;
    }
    for (; count > 0; count -= fill_.size()) Write(fill_, fill_.size());
  }

 private:
  // Writes the first `count`.
  void Write(absl::Span<const StringRef> strings, size_t count) {
    // A copy of constant size needs no call. The next string overwrites the excess.
    constexpr size_t kShortBytes = 32;
    static_assert(kShortBytes <= kSlack);
    char* const content = content_;
    const size_t end = end_;
    size_t at = at_;
    int32_t* ends = ends_;
    for (size_t i = 0; i < count; ++i) {
      // By now the records may have left the cache.
      constexpr size_t kAhead = 32;
      if (i + kAhead < strings.size()) __builtin_prefetch(strings[i + kAhead].data);
      const StringRef string = strings[i];
      if (string.size <= kShortBytes && at + kShortBytes <= end) {
        std::memcpy(content + at, string.data, kShortBytes);
      } else {
        std::memcpy(content + at, string.data, string.size);
      }
      at += string.size;
      *ends++ = static_cast<int32_t>(at);
    }
    at_ = at;
    ends_ = ends;
  }

  absl::Span<const StringRef> staged_;
  absl::Span<const StringRef> fill_;
  char* content_;
  size_t at_;
  size_t end_;
  int32_t* ends_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_

// Writes a column's elements, and padding, to a tensor. The two writers have the same methods, so
// that each layout is written once for both. The methods return false if the job is cancelled.

#ifndef EXPARSE_CORE_WRITE_VALUE_WRITER_H_
#define EXPARSE_CORE_WRITE_VALUE_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/base/optimization.h"
#include "absl/types/span.h"
#include "core/base/allowance.h"
#include "core/columns/column.h"
#include "core/columns/elements.h"

namespace exparse {

class NumberWriter {
 public:
  // `fill` is the elements that repeat to make padding.
  NumberWriter(const Column& column, std::string_view fill, char* out, Meter& meter)
      : next_(column.values.data()),
        width_(column.width),
        fill_(fill),
        fill_is_zero_(fill.find_first_not_of('\0') == std::string_view::npos),
        out_(out),
        meter_(meter) {}

  // Writes the next `count` elements of the column.
  bool Copy(size_t count) {
    const size_t bytes = count * width_;
    next_ += bytes;
    out_ += bytes;
    return meter_.Copy(out_ - bytes, next_ - bytes, bytes);
  }

  // Writes `count` elements of padding, which is a whole number of fills.
  bool Pad(size_t count) {
    const size_t bytes = count * width_;
    out_ += bytes;
    return fill_is_zero_ ? meter_.Zero(out_ - bytes, bytes)
                         : Repeat(fill_, bytes, out_ - bytes, meter_);
  }

 private:
  const char* next_;
  size_t width_;
  std::string_view fill_;
  bool fill_is_zero_;
  char* out_;
  Meter& meter_;
};

// Adds the bytes of `strings` to `total`.
inline bool AddSizes(absl::Span<const StringRef> strings, size_t& total, Meter& meter) {
  return meter.InSlices(strings.size(), 1, [&](size_t first, size_t end) {
    size_t sum = 0;
#pragma GCC unroll 4
    for (const StringRef& string : strings.subspan(first, end - first)) sum += string.size;
    total += sum;
  });
}

class StringWriter {
 public:
  // Writes the bytes to content[start, end), and each string's end to `ends`.
  StringWriter(absl::Span<const StringRef> staged, absl::Span<const StringRef> fill, char* content,
               size_t start, size_t end, int32_t* ends, Meter& meter)
      : staged_(staged),
        fill_(fill),
        content_(content),
        at_(start),
        end_(end),
        ends_(ends),
        are_tiny_(end - start <= kTinyBytes * staged.size()),
        meter_(meter) {}

  bool Copy(size_t count) {
    const absl::Span<const StringRef> strings = staged_;
    staged_.remove_prefix(count);
    return WriteInSlices(strings, count);
  }

  bool Pad(size_t count) {
    if (fill_.size() == 1 && fill_[0].size == 0) {
      return meter_.InSlices(count, sizeof(int32_t), [&](size_t first, size_t end) {
        ends_ = std::fill_n(ends_, end - first, static_cast<int32_t>(at_));
      });
    }
    for (; count > 0; count -= fill_.size()) {
      if (!WriteInSlices(fill_, fill_.size())) return false;
    }
    return true;
  }

 private:
  static constexpr size_t kTinyBytes = 10;

  bool WriteInSlices(absl::Span<const StringRef> strings, size_t count) {
    if (count <= Meter::kSlice / Meter::kStep)
      return Write(strings, count) && meter_.Spend(count * Meter::kStep);
    bool written = true;
    return meter_.InSlices(count, Meter::kStep, [&](size_t first, size_t end) {
      written = written && Write(strings.subspan(first), end - first);
    }) && written;
  }

  // Writes the first `count`.
  bool Write(absl::Span<const StringRef> strings, size_t count) {
    return are_tiny_ ? Write<16>(strings, count) : Write<32>(strings, count);
  }

  // A copy of constant size needs no call. The next string overwrites the excess.
  template <size_t kShortBytes>
  bool Write(absl::Span<const StringRef> strings, size_t count) {
    static_assert(kShortBytes <= kSlack);
    char* const content = content_;
    const size_t end = end_;
    size_t at = at_;
    int32_t* ends = ends_;
    // By now the records may have left the cache.
    constexpr size_t kAhead = 32;
    const StringRef* const first = strings.data();
    const StringRef* const last_ahead = first + strings.size() - std::min(kAhead, strings.size());
    for (const StringRef* next = first; next != first + count; ++next) {
      if (next < last_ahead) __builtin_prefetch(next[kAhead].data);
      const StringRef string = *next;
      if (ABSL_PREDICT_TRUE(string.size <= kShortBytes && at + kShortBytes <= end)) {
        std::memcpy(content + at, string.data, kShortBytes);
      } else if (!meter_.Copy(content + at, string.data, string.size)) {
        return false;
      }
      at += string.size;
      *ends++ = static_cast<int32_t>(at);
    }
    at_ = at;
    ends_ = ends;
    return true;
  }

  absl::Span<const StringRef> staged_;
  absl::Span<const StringRef> fill_;
  char* content_;
  size_t at_;
  size_t end_;
  int32_t* ends_;
  bool are_tiny_;  // The strings have at most kTinyBytes on average.
  Meter& meter_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_WRITE_VALUE_WRITER_H_

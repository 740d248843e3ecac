// Write staged elements and padding into one chunk's part of a tensor. The
// writers have the same methods, so each layout is written once for all. Those
// return false if the job is cancelled.

#ifndef EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_
#define EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/base/optimization.h"
#include "absl/types/span.h"
#include "core/allowance.h"
#include "core/decode/cell.h"
#include "core/decode/staging.h"
#include "core/program.h"

namespace exparse {

class NumberWriter {
 public:
  NumberWriter(const char* staged, const Program::Column& column, char* out, Meter& meter)
      : staged_(staged), column_(column), out_(out), meter_(meter) {}

  // Writes the next `count` staged elements.
  bool Copy(size_t count) {
    const size_t bytes = count * column_.width;
    staged_ += bytes;
    out_ += bytes;
    return meter_.Copy(out_ - bytes, staged_ - bytes, bytes);
  }

  // Writes `count` elements of padding: a whole number of fills.
  bool Pad(size_t count) {
    const size_t bytes = count * column_.width;
    out_ += bytes;
    return column_.fill_is_zero ? meter_.Zero(out_ - bytes, bytes)
                                : Repeat(column_.fill, bytes, out_ - bytes, meter_);
  }

 private:
  const char* staged_;
  const Program::Column& column_;
  char* out_;
  Meter& meter_;
};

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
  bool WriteInSlices(absl::Span<const StringRef> strings, size_t count) {
    bool written = true;
    return meter_.InSlices(count, Meter::kStep, [&](size_t first, size_t end) {
      written = written && Write(strings.subspan(first), end - first);
    }) && written;
  }

  // Writes the first `count`.
  bool Write(absl::Span<const StringRef> strings, size_t count) {
    // A copy of constant size needs no call. The next string overwrites the excess.
    constexpr size_t kShortBytes = 32;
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
  Meter& meter_;
};

class IdWriter {
 public:
  // Adds the words that the vocabulary lacks to `unknown`.
  IdWriter(absl::Span<const StringRef> staged, const IdMap& ids, int64_t* out, uint64_t& unknown,
           Meter& meter)
      : staged_(staged), ids_(ids), out_(out), unknown_(unknown), meter_(meter) {}

  bool Copy(size_t count) {
    done_ += count;
    out_ += count;
    return ids_.Map(staged_.subspan(done_ - count, count), done_ - count, out_ - count, unknown_,
                    meter_);
  }

  bool Pad(size_t count) {
    out_ += count;
    return Repeat(ids_.fill(), count * sizeof(int64_t), reinterpret_cast<char*>(out_ - count),
                  meter_);
  }

 private:
  absl::Span<const StringRef> staged_;
  size_t done_ = 0;
  const IdMap& ids_;
  int64_t* out_;
  uint64_t& unknown_;
  Meter& meter_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_ASSEMBLE_VALUE_WRITER_H_

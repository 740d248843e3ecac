// How the kernels read one Feature in the plain encoding. Compiled once for each SIMD target.

#if defined(EXPARSE_CORE_DECODE_CODECS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef EXPARSE_CORE_DECODE_CODECS_INL_H_
#undef EXPARSE_CORE_DECODE_CODECS_INL_H_
#else
#define EXPARSE_CORE_DECODE_CODECS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "core/decode/cell.h"
#include "core/decode/plain_scalar.h"
#include "core/decode/varint_run-inl.h"
#include "core/scan/plain_entries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {

using wire::Byte;
using wire::Load;

HWY_INLINE bool HasScalarHeader(const Cell& cell, ListKind kind) {
  return Load<uint32_t>(cell.data) == ScalarHeader(kind, cell.size);
}

// Moves `p` into the field that starts there. False unless that has this tag and
// runs exactly to `end`.
HWY_INLINE bool EnterOnlyField(const char*& p, const char* end, uint32_t tag) {
  if (Byte(p++) != tag) return false;
  const size_t size = ReadLength(p);
  return static_cast<size_t>(end - p) == size;
}

// A codec decodes one kind of list.
//   Scalar: sets `value` to anything, and says if that is the cell's one value.
//   List: decodes a list's body into [out, limit); returns the end, or null.
//   LongList: the same, a slice at a time.

struct Int64Codec {
  using Element = int64_t;
  static constexpr ListKind kKind = ListKind::kInt64;
  static constexpr size_t kMinEncodedBytes = 1;

  static HWY_INLINE bool Scalar(const Cell& cell, int64_t& value) {
    const char* p = cell.data + kScalarHeaderBytes;
    const uint64_t stops = ~Load<uint64_t>(p) & kContinuationBits;
    size_t size = 0;
    if (HWY_LIKELY(stops != 0)) {
      value = VarintAt<false>(p);
      size = hwy::Num0BitsBelowLS1Bit_Nonzero64(stops) / 8 + 1;
    } else {
      if ((Byte(p + 8) & Byte(p + 9)) >= 0x80) return false;
      value = VarintAt<true>(p);
      size = 9 + (Byte(p + 8) >> 7);
    }
    return (cell.size == kScalarHeaderBytes + size) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE int64_t* List(const char* p, const char* end, int64_t* out,
                                  const int64_t* limit) {
    if (p == end) return out;
    return EnterOnlyField(p, end, wire::kField1) ? DecodeVarintRun(p, end, out, limit) : nullptr;
  }

  static int64_t* LongList(const char* p, const char* end, int64_t* out, const int64_t* limit,
                           Meter& meter) {
    if (!EnterOnlyField(p, end, wire::kField1)) return nullptr;
    while (p != end && out != nullptr) {
      const char* stop = p + HWY_MIN(static_cast<size_t>(end - p), Meter::kSlice);
      for (int i = 0; i < wire::kMaxVarintBytes && stop != end && Byte(stop - 1) >= 0x80; ++i)
        ++stop;
      if (!meter.Spend(static_cast<size_t>(stop - p))) return nullptr;
      out = DecodeVarintRun(p, stop, out, limit);
      p = stop;
    }
    return out;
  }
};

// Floats move as bits, which keeps every NaN as it is.
struct FloatCodec {
  using Element = uint32_t;
  static constexpr ListKind kKind = ListKind::kFloat;
  static constexpr size_t kMinEncodedBytes = sizeof(float);
  static constexpr size_t kShortRunBytes = 32;

  static HWY_INLINE bool Scalar(const Cell& cell, uint32_t& value) {
    value = Load<uint32_t>(cell.data + kScalarHeaderBytes);
    return (cell.size == kScalarHeaderBytes + sizeof(float)) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE uint32_t* List(const char* p, const char* end, uint32_t* out,
                                   const uint32_t* limit) {
    if (p == end) return out;
    if (!EnterOnlyField(p, end, wire::kField1)) return nullptr;
    const auto size = static_cast<size_t>(end - p);
    const size_t room = static_cast<size_t>(limit - out) * sizeof(float);
    if (size % sizeof(float) != 0 || size > room) return nullptr;
    if (size <= kShortRunBytes && room >= kShortRunBytes) {
      std::memcpy(out, p, kShortRunBytes);  // A constant size, so no call.
    } else {
      std::memcpy(out, p, size);
    }
    return out + size / sizeof(float);
  }

  static uint32_t* LongList(const char* p, const char* end, uint32_t* out, const uint32_t* limit,
                            Meter& meter) {
    if (!EnterOnlyField(p, end, wire::kField1)) return nullptr;
    const auto size = static_cast<size_t>(end - p);
    const bool fits =
        size % sizeof(float) == 0 && size / sizeof(float) <= static_cast<size_t>(limit - out);
    return fits && meter.Copy(reinterpret_cast<char*>(out), p, size) ? out + size / sizeof(float)
                                                                     : nullptr;
  }
};

struct BytesCodec {
  using Element = StringRef;
  static constexpr ListKind kKind = ListKind::kBytes;
  static constexpr size_t kMinEncodedBytes = 2;

  static HWY_INLINE bool Scalar(const Cell& cell, StringRef& value) {
    value = {cell.data + kScalarHeaderBytes, cell.size - kScalarHeaderBytes};
    return (value.size + 2 < 0x80) & (value.size < 0x80) & HasScalarHeader(cell, kKind);
  }

  static HWY_INLINE StringRef* List(const char* p, const char* end, StringRef* out,
                                    const StringRef* limit) {
    return Strings(p, end, out, limit, [] { return true; });
  }

  static StringRef* LongList(const char* p, const char* end, StringRef* out, const StringRef* limit,
                             Meter& meter) {
    return Strings(p, end, out, limit, [&] { return meter.Spend(Meter::kStep); });
  }

  template <typename MayGoOn>
  static HWY_INLINE StringRef* Strings(const char* p, const char* end, StringRef* out,
                                       const StringRef* limit, MayGoOn may_go_on) {
    p = SplitFields(
        p, end, [&] { return out != limit && may_go_on(); },
        [&](const char* body, size_t size) { *out++ = {body, size}; });
    return p == end ? out : nullptr;
  }
};

template <typename Codec, typename Element>
HWY_NOINLINE Element* DecodeLongCell(const Cell& cell, Element* out, const Element* limit,
                                     Meter& meter) {
  if (cell.size >= Cell::kInParts) return nullptr;
  const char* p = cell.data;
  const char* end = p + cell.size;
  return EnterOnlyField(p, end, TagOf(Codec::kKind)) ? Codec::LongList(p, end, out, limit, meter)
                                                     : nullptr;
}

template <typename Codec, typename Element>
HWY_INLINE Element* DecodeCell(const Cell& cell, Element* out, const Element* limit, Meter& meter) {
  if (HWY_UNLIKELY(cell.size > Meter::kSlice))
    return DecodeLongCell<Codec>(cell, out, limit, meter);
  const char* p = cell.data;
  const char* end = p + cell.size;
  return EnterOnlyField(p, end, TagOf(Codec::kKind)) ? Codec::List(p, end, out, limit) : nullptr;
}

// A loop over lists ends each with a mispredicted branch, so it cannot run ahead to load the next.
HWY_INLINE void PrefetchCell(const Cell& cell) {
  constexpr size_t kLine = 64;
  constexpr size_t kLines = 5;
  for (size_t line = 0; line < kLines; ++line) PrefetchAhead(cell.data, line * kLine);
}

}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // EXPARSE_CORE_DECODE_CODECS_INL_H_

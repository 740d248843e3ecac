// Decodes several varints at once with AVX2's multiply-adds, which Highway 1.0 lacks. On the same
// CPU, the decoders in portable_varints-inl.h take 1.3 to 1.8 times as long. Only the kernels for
// AVX2 and above call these. They avoid PEXT, which AMD ran as slow microcode before Zen 3.

#ifndef EXPARSE_CORE_DECODE_AVX2_VARINTS_H_
#define EXPARSE_CORE_DECODE_AVX2_VARINTS_H_

#ifdef __x86_64__

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/decode/varint_shuffles.h"
#include "core/scan/scalar_cell.h"

#define EXPARSE_AVX2 __attribute__((always_inline, target("avx2,bmi,bmi2,popcnt"))) inline

namespace exparse::avx2 {

// Operators on __m256i work on its four 64-bit lanes.

EXPARSE_AVX2 __m256i ContinuationBits() { return _mm256_set1_epi8(-0x80); }

// Joins the 7-bit groups of each 32-bit lane into 28 bits.
EXPARSE_AVX2 __m256i Pack28(__m256i bytes) {
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_set1_epi16(1 - 0x8000), bytes & ~ContinuationBits());
  return _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 | 1 << 30));
}

// Joins those of each 64-bit lane into 56 bits.
EXPARSE_AVX2 __m256i Pack56(__m256i bytes) {
  // The low half moves up to meet the high one, and then both move down.
  return _mm256_srli_epi64(_mm256_sllv_epi32(Pack28(bytes), _mm256_set1_epi64x(4)), 4);
}

// The first and the second 8 bytes at each of four addresses.
struct Quad {
  __m256i first;
  __m256i second;
};

EXPARSE_AVX2 Quad LoadQuad(const void* a, const void* b, const void* c, const void* d) {
  const __m256i even =
      _mm256_loadu2_m128i(static_cast<const __m128i*>(c), static_cast<const __m128i*>(a));
  const __m256i odd =
      _mm256_loadu2_m128i(static_cast<const __m128i*>(d), static_cast<const __m128i*>(b));
  return {_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd)};
}

EXPARSE_AVX2 void Store(__m256i values, int64_t* out) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(out), values);
}

// These decode the varints that start at the set bits of `starts`, and write up to 8 values of
// rubbish after them. Subtracting 1 from a lane's stops leaves ones below the first stop. Above it,
// only continuation bits are left, which packing ignores.

// For varints of up to 4 bytes, which start in the first `size` bytes.
EXPARSE_AVX2 void DecodeShort(const char* p, size_t size, uint64_t starts, int64_t* out) {
  for (size_t at = 0; at < size; at += 8, starts >>= 8) {
    const __m256i bytes =
        _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p + at)));
    const auto* shuffle = reinterpret_cast<const __m256i*>(kGatherShuffles[starts & 0xFF].data());
    const __m256i words = _mm256_shuffle_epi8(bytes, _mm256_load_si256(shuffle));
    const __m256i stops = ~words & ContinuationBits();
    const __m256i values = Pack28(words & _mm256_sub_epi32(stops, _mm256_set1_epi32(1)));
    Store(_mm256_cvtepu32_epi64(_mm256_castsi256_si128(values)), out);
    Store(_mm256_cvtepu32_epi64(_mm256_extracti128_si256(values, 1)), out + 4);
    out += _mm_popcnt_u32(starts & 0xFF);
  }
}

// For the first four varints, whose bits it clears. The result's sign bits are set for those that
// have more than 10 bytes.
EXPARSE_AVX2 __m256i DecodeFour(const char* p, uint64_t& starts, int64_t* out) {
  std::array<const char*, 4> at{};
  for (const char*& start : at) {
    start = p + _tzcnt_u64(starts);
    starts &= starts - 1;
  }
  const auto [words, tails] = LoadQuad(at[0], at[1], at[2], at[3]);
  const __m256i stops = ~words & ContinuationBits();
  // The ninth byte's continuation bit lies just where the tenth's one bit goes.
  const __m256i ninth = _mm256_slli_epi64(tails, 56) & (stops == 0);
  Store(Pack56(words & (stops - 1)) | (ninth & (_mm256_slli_epi64(tails, 55) | INT64_MAX)), out);
  return ninth & _mm256_slli_epi64(tails, 48);
}

// For `count` varints of any length. Returns true only if none has more than 10 bytes. The bytes
// after the window may make it return false too.
EXPARSE_AVX2 bool DecodeLong(const char* p, size_t count, uint64_t starts, int64_t* out) {
  __m256i too_long = DecodeFour(p, starts, out);
  too_long |= DecodeFour(p, starts, out + 4);
  for (size_t i = 8; i < count; i += 4) too_long |= DecodeFour(p, starts, out + i);
  return _mm256_movemask_pd(_mm256_castsi256_pd(too_long)) == 0;
}

// Ones in each lane up to its first stop, or throughout if it has none.
EXPARSE_AVX2 __m256i ThroughFirstStop(__m256i stops) { return stops ^ (stops - 1); }

// The low half of each lane.
EXPARSE_AVX2 __m128i Narrow(__m256i lanes) {
  return _mm256_castsi256_si128(
      _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 2, 4, 6, 0, 0, 0, 0)));
}

// Decodes four int64s of the scan's table, with `fill` for the cells that are empty. Returns all
// ones for each of those, and zero for the others.
EXPARSE_AVX2 __m128i SpreadInts(const ScalarCell* cells, int64_t fill, int64_t* out) {
  const auto [low, high] = LoadQuad(cells, cells + 1, cells + 2, cells + 3);
  const __m256i absent = high == 0;
  // The ninth byte's continuation bit lies just where the tenth's one bit goes.
  const __m256i top = _mm256_slli_epi64(high, 56) & (_mm256_slli_epi64(high, 55) | INT64_MAX);
  Store(Pack56(low) | top | (absent & fill), out);
  return Narrow(absent);
}

// Decodes four cells, if each is one value under the header `header_base` + size * `header_step`:
// an int64 of up to 8 bytes, or a float's bits.
template <typename Element>
EXPARSE_AVX2 bool DecodeScalars(const Cell* a, uint32_t header_base, uint32_t header_step,
                                Element* out) {
  constexpr int64_t kHeaderBytes = 4;
  constexpr bool kIsFloat = sizeof(Element) == sizeof(float);
  const Cell *b = a + 1, *c = a + 2, *d = a + 3;
  const __m256i sizes = LoadQuad(a, b, c, d).second;
  const auto [first, second] = LoadQuad(a->data, b->data, c->data, d->data);
  __m256i values = _mm256_srli_epi64(first, 32);
  __m256i present;
  if constexpr (kIsFloat) {
    constexpr uint32_t kSize = kHeaderBytes + sizeof(float);
    present = (sizes == kSize) & ((first & 0xFFFFFFFF) == header_base + kSize * header_step);
  } else {
    const __m256i words = values | _mm256_slli_epi64(second, 32);
    const __m256i stops = ~words & ContinuationBits();
    const __m256i used = ThroughFirstStop(stops);
    const __m256i header = _mm256_mul_epu32(sizes, _mm256_set1_epi64x(header_step)) + header_base;
    const __m256i unused =
        _mm256_sllv_epi64(_mm256_set1_epi64x(-1), _mm256_slli_epi64(sizes - kHeaderBytes, 3));
    const __m256i wrong_bits = ((first ^ header) & 0xFFFFFFFF) | (~used ^ unused);
    present =
        (wrong_bits == 0) & ~(stops == 0) & (sizes > kHeaderBytes) & (sizes <= kHeaderBytes + 8);
    values = Pack56(words & used);
  }
  if (_mm256_movemask_pd(_mm256_castsi256_pd(present)) != 0xF) return false;
  if constexpr (kIsFloat) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out), Narrow(values));
  } else {
    Store(values, out);
  }
  return true;
}

}  // namespace exparse::avx2

#endif  // __x86_64__
#endif  // EXPARSE_CORE_DECODE_AVX2_VARINTS_H_

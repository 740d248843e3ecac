// Decodes a whole window of varints with AVX-512's byte compression and permutes, which
// Intel has had since Ice Lake and AMD since Zen 4.

#ifndef EXPARSE_CORE_DECODE_AVX512_VARINTS_H_
#define EXPARSE_CORE_DECODE_AVX512_VARINTS_H_

#ifdef __x86_64__

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

#define EXPARSE_AVX512 \
  __attribute__((always_inline, target("avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2"))) inline

namespace exparse::avx512 {

// Operators on __m512i work on its eight 64-bit lanes.

// Each byte holds the number of its lane, for lanes of kBytes.
template <size_t kBytes>
EXPARSE_AVX512 __m512i LaneNumbers() {
  alignas(64) static constexpr auto kNumbers = [] {
    std::array<uint8_t, 64> numbers{};
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<uint8_t>(i / kBytes);
    return numbers;
  }();
  return _mm512_load_si512(kNumbers.data());
}

// Decodes the `count` varints that start at the set bits of `starts`, and lie in the 128 bytes at
// `p`. Each takes up to 4 bytes, or 10 if kLong.
template <bool kLong>
EXPARSE_AVX512 void Decode(const char* p, size_t count, uint64_t starts, int64_t* out) {
  constexpr size_t kLaneBytes = kLong ? 8 : 4;
  constexpr size_t kLanes = 64 / kLaneBytes;
  const __m512i continuation = _mm512_set1_epi8(-0x80);
  const __m512i bytes = _mm512_loadu_si512(p);
  const __m512i later = _mm512_loadu_si512(p + 64);
  const __m512i offsets = _mm512_mask_compress_epi8(bytes, starts, LaneNumbers<1>());
  const __m512i within_lane =
      kLong ? _mm512_set1_epi64(0x0706050403020100) : _mm512_set1_epi32(0x03020100);
  __m512i lanes = LaneNumbers<kLaneBytes>();
  uint64_t wanted = _bzhi_u64(~uint64_t{0}, count);
  do {
    const __m512i at = _mm512_add_epi8(_mm512_permutexvar_epi8(lanes, offsets), within_lane);
    const __m512i words = _mm512_permutex2var_epi8(bytes, at, later);
    const __m512i stops = ~words & continuation;
    const __m512i borrowed = kLong ? stops - 1 : _mm512_sub_epi32(stops, _mm512_set1_epi32(1));
    const __m512i groups = words & (stops ^ borrowed) & ~continuation;
    const __m512i packed = _mm512_madd_epi16(  // 28 bits in each 32.
        _mm512_maddubs_epi16(_mm512_set1_epi16(1 - 0x8000), groups),
        _mm512_set1_epi32(1 | 1 << 30));
    if constexpr (kLong) {
      const __m512i low =
          (packed & 0xFFFFFFFF) | _mm512_slli_epi64(_mm512_srli_epi64(packed, 32), 28);
      const __m512i tails =
          _mm512_permutex2var_epi8(bytes, _mm512_add_epi8(at, _mm512_set1_epi8(8)), later);
      // The ninth byte's continuation bit lies just where the tenth's one bit goes.
      const __m512i top = _mm512_slli_epi64(tails, 56) & (_mm512_slli_epi64(tails, 55) | INT64_MAX);
      _mm512_mask_storeu_epi64(
          out, static_cast<__mmask8>(wanted),
          _mm512_mask_or_epi64(low, _mm512_testn_epi64_mask(stops, stops), low, top));
    } else {
      _mm512_mask_storeu_epi64(out, static_cast<__mmask8>(wanted),
                               _mm512_cvtepu32_epi64(_mm512_castsi512_si256(packed)));
      _mm512_mask_storeu_epi64(out + 8, static_cast<__mmask8>(wanted >> 8),
                               _mm512_cvtepu32_epi64(_mm512_extracti64x4_epi64(packed, 1)));
    }
    lanes = _mm512_add_epi8(lanes, _mm512_set1_epi8(kLanes));
    out += kLanes;
    wanted >>= kLanes;
  } while (wanted != 0);
}

}  // namespace exparse::avx512

#endif  // __x86_64__
#endif  // EXPARSE_CORE_DECODE_AVX512_VARINTS_H_

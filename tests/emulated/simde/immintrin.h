// Stands in for the compiler's header, so that the AVX-512 and AVX-VNNI targets run on SIMDe's
// emulation.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstdint>
#include <cstring>

// The conversions that SIMDe 0.7 lacks, as Intel's manual defines them.
template <class Result, class From, class Source, class Convert>
static Result convert_lanes(Source source, Convert convert) {
  From from[16];
  decltype(convert(from[0])) to[16];
  static_assert(sizeof from == sizeof source && sizeof to == sizeof(Result));
  std::memcpy(from, &source, sizeof from);
  for (int i = 0; i < 16; ++i) to[i] = convert(from[i]);
  Result result;
  std::memcpy(&result, to, sizeof to);
  return result;
}

#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtneps_pbh
#define _mm512_cvtepi32_ps(a) convert_lanes<__m512, int>(a, [](int x) { return float(x); })
#define _mm512_cvtepi32_epi8(a) convert_lanes<__m128i, int>(a, [](int x) { return std::int8_t(x); })
#define _mm512_cvtepi32_epi16(a) \
  convert_lanes<__m256i, int>(a, [](int x) { return std::int16_t(x); })
#define _mm512_cvtneps_pbh(a)                                                           \
  convert_lanes<__m256bh, std::uint32_t>(a, [](std::uint32_t x) {                       \
    const bool is_nan = (x & 0x7fffffff) > 0x7f800000;                                  \
    return std::uint16_t(is_nan ? x >> 16 | 0x40 : (x + 0x7fff + (x >> 16 & 1)) >> 16); \
  })

// AVX-VNNI's instructions compute what the 256-bit forms of AVX-512's do.
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

// Its alias for this one has the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

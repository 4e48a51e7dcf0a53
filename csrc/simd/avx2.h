// AVX2 with FMA, and with AVX-VNNI if the target asks. portable.h says what each name means.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "../array.h"
#include "compiler.h"

#ifndef SIMDE_VERSION            // whose emulated vectors fit no register
#define FLASH_ELMO_REGISTER "x"  // the assembly constraint for a vector
#if defined(__GNUC__) && !defined(__clang__)
#define FLASH_ELMO_ASSEMBLY  // around an integer intrinsic, GCC copies or spills each sum
#endif
#endif

namespace flash_elmo {
namespace {

constexpr int kLanes = 8;
constexpr int kRegisters = 16;

using Vec = __m256;
using Ints = __m256i;

inline Vec load(const float* from) { return _mm256_loadu_ps(from); }
inline Ints load(const Word* from) {
  return _mm256_loadu_si256(reinterpret_cast<const Ints*>(from));
}
inline void store(float* to, Vec a) { _mm256_storeu_ps(to, a); }
inline Vec splat(float x) { return _mm256_set1_ps(x); }
inline Vec add(Vec a, Vec b) { return _mm256_add_ps(a, b); }
inline Vec sub(Vec a, Vec b) { return _mm256_sub_ps(a, b); }
inline Vec mul(Vec a, Vec b) { return _mm256_mul_ps(a, b); }
inline Vec div(Vec a, Vec b) { return _mm256_div_ps(a, b); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
inline Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
inline Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
inline Vec if_less(Vec a, Vec b, Vec x) {
  return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), x);
}
inline Vec as_floats(Ints a) { return _mm256_castsi256_ps(a); }
inline Ints as_ints(Vec a) { return _mm256_castps_si256(a); }
inline Vec to_floats(Ints a) { return _mm256_cvtepi32_ps(a); }
inline Ints high_halves(Ints a) { return _mm256_and_si256(a, _mm256_set1_epi32(~0xffff)); }
template <int Bits>
inline Ints shift_left(Ints a) {
  return _mm256_slli_epi32(a, Bits);
}

inline Ints splat_word(const void* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return _mm256_set1_epi32(word);
}

template <int Gap>
inline Vec swap_lanes(Vec a) {
  if constexpr (Gap == 4) return _mm256_permute2f128_ps(a, a, 1);
  return _mm256_permute_ps(a, Gap == 1 ? 0xb1 : 0x4e);
}

// The byte multiply wants one side unsigned, so inputs are stored plus 128, which `corrected` takes
// out again. It adds neighbouring products in 16 bits, and those cannot saturate, because the
// packing keeps the sum of two neighbouring weights within 128.
struct Int8Dot {
  using Input = std::uint8_t;
  static constexpr int kParts = 1;
  static void put(Input* to, Ints low_bytes) {
    const Ints picked = _mm256_shuffle_epi8(low_bytes, _mm256_set1_epi32(0x0c080400));
    const __m128i both =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(picked), _mm256_extracti128_si256(picked, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_xor_si128(both, _mm_set1_epi8(-128)));
  }
  static Ints weights(const Word* from, int) { return load(from); }
  static Ints input(const Input* from, int) { return splat_word(from); }
  static Ints dot(Ints sum, Ints x, Ints w) {
#if defined(FLASH_ELMO_ASSEMBLY) && defined(FLASH_ELMO_VNNI)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#elif defined(FLASH_ELMO_ASSEMBLY)
    static constexpr __v16hi kOnes = __v16hi{} + 1;  // in memory, since no register is left
    Ints products;
    asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
        : "+x"(sum), "=&x"(products)
        : "x"(x), "x"(w), "m"(kOnes));
#elif defined(FLASH_ELMO_VNNI)
    sum = _mm256_dpbusd_avx_epi32(sum, x, w);
#else
    sum =
        _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(x, w), _mm256_set1_epi16(1)));
#endif
    return sum;
  }
  static Ints corrected(Ints sum, const Word* weight_sums) {
    return _mm256_sub_epi32(sum, shift_left<7>(load(weight_sums)));
  }
};

struct Int16Dot {
  static constexpr int kParts = 1;
  static void put(std::int16_t* to, Ints low_halves) {
    const Ints picked = _mm256_shuffle_epi8(low_halves, _mm256_set1_epi64x(0x0d0c090805040100));
    const Ints both = _mm256_permute4x64_epi64(picked, 0x08);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_castsi256_si128(both));
  }
  static Ints weights(const Word* from, int) { return load(from); }
  static Ints input(const std::int16_t* from, int) { return splat_word(from); }
  static Ints dot(Ints sum, Ints x, Ints w) {
#if defined(FLASH_ELMO_ASSEMBLY) && defined(FLASH_ELMO_VNNI)
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(w));
#elif defined(FLASH_ELMO_ASSEMBLY)
    Ints products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(x), "x"(w));
#elif defined(FLASH_ELMO_VNNI)
    sum = _mm256_dpwssd_avx_epi32(sum, x, w);
#else
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(x, w));
#endif
    return sum;
  }
};

FLASH_ELMO_INLINE void prefetch(const void* at) {
  _mm_prefetch(static_cast<const char*>(at), _MM_HINT_T1);
}

}  // namespace
}  // namespace flash_elmo

// AVX-512 F and BW, with VNNI and BF16 if the target asks. portable.h says what each name means.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "../array.h"
#include "compiler.h"

#ifndef SIMDE_VERSION            // whose emulated vectors fit no register
#define FLASH_ELMO_REGISTER "v"  // the assembly constraint for a vector
#if defined(__GNUC__) && !defined(__clang__)
#define FLASH_ELMO_ASSEMBLY  // around an integer intrinsic, GCC copies or spills each sum
#endif
#endif

namespace flash_elmo {
namespace {

constexpr int kLanes = 16;
constexpr int kRegisters = 32;

using Vec = __m512;
using Ints = __m512i;

inline Vec load(const float* from) { return _mm512_loadu_ps(from); }
inline Ints load(const Word* from) { return _mm512_loadu_si512(from); }
inline void store(float* to, Vec a) { _mm512_storeu_ps(to, a); }
inline Vec splat(float x) { return _mm512_set1_ps(x); }
inline Vec add(Vec a, Vec b) { return _mm512_add_ps(a, b); }
inline Vec sub(Vec a, Vec b) { return _mm512_sub_ps(a, b); }
inline Vec mul(Vec a, Vec b) { return _mm512_mul_ps(a, b); }
inline Vec div(Vec a, Vec b) { return _mm512_div_ps(a, b); }
inline Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
inline Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
inline Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
inline Vec if_less(Vec a, Vec b, Vec x) {
  return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), x);
}
inline Vec as_floats(Ints a) { return _mm512_castsi512_ps(a); }
inline Ints as_ints(Vec a) { return _mm512_castps_si512(a); }
inline Vec to_floats(Ints a) { return _mm512_cvtepi32_ps(a); }
inline Ints high_halves(Ints a) { return _mm512_and_si512(a, _mm512_set1_epi32(~0xffff)); }
template <int Bits>
inline Ints shift_left(Ints a) {
  return _mm512_slli_epi32(a, Bits);
}

inline Ints splat_word(const void* from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  return _mm512_set1_epi32(word);
}

template <int Gap>
inline Vec swap_lanes(Vec a) {
  const Ints lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  return _mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(Gap)), a);
}

// As in avx2.h. VNNI does the same in one instruction.
struct Int8Dot {
  using Input = std::uint8_t;
  static constexpr int kParts = 1;
  static void put(Input* to, Ints low_bytes) {
    const Ints shifted = _mm512_add_epi32(low_bytes, _mm512_set1_epi32(128));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(shifted));
  }
  static Ints weights(const Word* from, int) { return load(from); }
  static Ints input(const Input* from, int) { return splat_word(from); }
  static Ints dot(Ints sum, Ints x, Ints w) {
#if defined(FLASH_ELMO_ASSEMBLY) && defined(FLASH_ELMO_VNNI)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(FLASH_ELMO_ASSEMBLY)
    Ints products;
    asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(products)
        : "v"(x), "v"(w), "v"(_mm512_set1_epi16(1)));
#elif defined(FLASH_ELMO_VNNI)
    sum = _mm512_dpbusd_epi32(sum, x, w);
#else
    sum =
        _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_maddubs_epi16(x, w), _mm512_set1_epi16(1)));
#endif
    return sum;
  }
  static Ints corrected(Ints sum, const Word* weight_sums) {
    return _mm512_sub_epi32(sum, shift_left<7>(load(weight_sums)));
  }
};

struct Int16Dot {
  static constexpr int kParts = 1;
  static void put(std::int16_t* to, Ints low_halves) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtepi32_epi16(low_halves));
  }
  static Ints weights(const Word* from, int) { return load(from); }
  static Ints input(const std::int16_t* from, int) { return splat_word(from); }
  static Ints dot(Ints sum, Ints x, Ints w) {
#if defined(FLASH_ELMO_ASSEMBLY) && defined(FLASH_ELMO_VNNI)
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(w));
#elif defined(FLASH_ELMO_ASSEMBLY)
    Ints products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(x), "v"(w));
#elif defined(FLASH_ELMO_VNNI)
    sum = _mm512_dpwssd_epi32(sum, x, w);
#else
    sum = _mm512_add_epi32(sum, _mm512_madd_epi16(x, w));
#endif
    return sum;
  }
};

#ifdef FLASH_ELMO_BF16
struct Bf16Dot {
  using Input = std::uint16_t;
  static constexpr int kParts = 1;
  static void put(Input* to, Vec x) {
    const __m256bh rounded = _mm512_cvtneps_pbh(x);
    std::memcpy(to, &rounded, sizeof rounded);
  }
  static Ints weights(const Word* from, int) { return load(from); }
  static Ints input(const Input* from, int) { return splat_word(from); }
  static Vec dot(Vec sum, Ints x, Ints w) {
    return _mm512_dpbf16_ps(sum, (__m512bh)x, (__m512bh)w);
  }
};
#endif

FLASH_ELMO_INLINE void prefetch(const void* at) {
  _mm_prefetch(static_cast<const char*>(at), _MM_HINT_T1);
}

}  // namespace
}  // namespace flash_elmo

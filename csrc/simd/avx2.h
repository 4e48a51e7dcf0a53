// AVX2 with FMA. portable.h says what each name means.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "../array.h"

#define FLASH_ELMO_REGISTER "x"  // the assembly constraint for a vector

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

// The byte multiply of AVX2 saturates, so this widens to 16 bits: first the even bytes of each
// word, then the odd ones. Inputs are stored in that order, 0 2 1 3.
struct Int8Dot {
  using Input = std::int16_t;
  static constexpr int kParts = 2;
  static void put(Input* to, Ints low_halves) {
    const Ints pick = _mm256_set1_epi64x(0x0d0c050409080100);
    const Ints both = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(low_halves, pick), 0x08);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_castsi256_si128(both));
  }
  static Ints weights(const Word* from, int part) {
    return _mm256_srai_epi16(part ? load(from) : _mm256_slli_epi16(load(from), 8), 8);
  }
  static Ints input(const Input* from, int part) {
    Word pair;
    std::memcpy(&pair, from + 2 * part, sizeof pair);
    return _mm256_set1_epi32(pair);
  }
  static Ints dot(Ints sum, Ints x, Ints w) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(x, w));
  }
  static Ints corrected(Ints sum, const Word*) { return sum; }
};

inline void prefetch(const void* at) { _mm_prefetch(static_cast<const char*>(at), _MM_HINT_T1); }

}  // namespace
}  // namespace flash_elmo

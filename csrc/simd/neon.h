// 64-bit Arm, with the dot product if the target asks. portable.h says what each name means.
#pragma once

#include <arm_neon.h>

#include <cstring>

#include "../array.h"
#include "compiler.h"

#define FLASH_ELMO_REGISTER "w"  // the assembly constraint for a vector

namespace flash_elmo {
namespace {

constexpr int kLanes = 4;
constexpr int kRegisters = 32;

using Vec = float32x4_t;
using Ints = int32x4_t;

inline Vec load(const float* from) { return vld1q_f32(from); }
inline Ints load(const Word* from) { return vld1q_s32(from); }
inline void store(float* to, Vec a) { vst1q_f32(to, a); }
inline Vec splat(float x) { return vdupq_n_f32(x); }
inline Vec add(Vec a, Vec b) { return vaddq_f32(a, b); }
inline Vec sub(Vec a, Vec b) { return vsubq_f32(a, b); }
inline Vec mul(Vec a, Vec b) { return vmulq_f32(a, b); }
inline Vec div(Vec a, Vec b) { return vdivq_f32(a, b); }
inline Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
inline Vec min(Vec a, Vec b) { return vminq_f32(a, b); }
inline Vec max(Vec a, Vec b) { return vmaxq_f32(a, b); }
inline Vec if_less(Vec a, Vec b, Vec x) { return vbslq_f32(vcltq_f32(a, b), x, splat(0)); }
inline Vec as_floats(Ints a) { return vreinterpretq_f32_s32(a); }
inline Ints as_ints(Vec a) { return vreinterpretq_s32_f32(a); }
inline Vec to_floats(Ints a) { return vcvtq_f32_s32(a); }
inline Ints high_halves(Ints a) { return vandq_s32(a, vdupq_n_s32(~0xffff)); }
template <int Bits>
inline Ints shift_left(Ints a) {
  return vshlq_n_s32(a, Bits);
}

template <int Gap>
inline Vec swap_lanes(Vec a) {
  return Gap == 1 ? vrev64q_f32(a) : vextq_f32(a, a, 2);
}

struct Int8Dot {
  using Input = std::int8_t;
  static constexpr int kParts = 1;
  static void put(Input* to, Ints low_bytes) {
    const int16x4_t halves = vmovn_s32(low_bytes);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    std::memcpy(to, &bytes, kLanes);
  }
  static int8x16_t weights(const Word* from, int) { return vreinterpretq_s8_s32(load(from)); }
  static int8x16_t input(const Input* from, int) {
    Word four;
    std::memcpy(&four, from, sizeof four);
    return vreinterpretq_s8_s32(vdupq_n_s32(four));
  }
  static Ints dot(Ints sum, int8x16_t x, int8x16_t w) {
#ifdef FLASH_ELMO_DOT
    return vdotq_s32(sum, x, w);
#else
    // Both sides lie within 127 of zero, so a pair of products fits in 16 bits.
    const int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(w));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(x, w)));
#endif
  }
  static Ints corrected(Ints sum, const Word*) { return sum; }
};

struct Int16Dot {
  static constexpr int kParts = 2;
  static void put(std::int16_t* to, Ints low_halves) { vst1_s16(to, vmovn_s32(low_halves)); }
  static int16x4_t weights(const Word* from, int part) {
    return part ? vshrn_n_s32(load(from), 16) : vmovn_s32(load(from));
  }
  static int16x4_t input(const std::int16_t* from, int part) { return vld1_dup_s16(from + part); }
  static Ints dot(Ints sum, int16x4_t x, int16x4_t w) { return vmlal_s16(sum, x, w); }
};

FLASH_ELMO_INLINE void prefetch(const void* at) { __builtin_prefetch(at, 0, 2); }

}  // namespace
}  // namespace flash_elmo

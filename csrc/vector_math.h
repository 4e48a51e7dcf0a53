// Activations and partial loads, over whichever simd/ header came first.
#pragma once

#include <cstring>

#include "layout.h"

#ifdef _MSC_VER
#define FLASH_ELMO_INLINE __forceinline
#define FLASH_ELMO_UNROLL
#else
#define FLASH_ELMO_INLINE inline __attribute__((always_inline))
#define FLASH_ELMO_UNROLL _Pragma("GCC unroll 32")
#endif

// Makes GCC and Clang hold a value in a register here, and forget how it was computed.
#if defined(__GNUC__) && defined(FLASH_ELMO_REGISTER)
#define FLASH_ELMO_OPAQUE(kind, x) asm volatile("" : "+" kind(x))
#else
#define FLASH_ELMO_OPAQUE(kind, x) (void)0
#endif

namespace flash_elmo {
namespace {

// The tail of a row goes through the same vector arithmetic as the rest, so it gets the same bits.
FLASH_ELMO_INLINE Vec load_up_to(const float* from, Index count) {
  if (count >= kLanes) return load(from);
  float lanes[kLanes] = {};
  for (Index i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes);
}

FLASH_ELMO_INLINE void store_up_to(float* to, Vec x, Index count) {
  if (count >= kLanes) return store(to, x);
  float lanes[kLanes];
  store(lanes, x);
  for (Index i = 0; i < count; ++i) to[i] = lanes[i];
}

FLASH_ELMO_INLINE Vec clip(Vec x, float limit) { return min(splat(limit), max(splat(-limit), x)); }

// The gradient that passes back through clip(x, limit). x may be the clipped value.
FLASH_ELMO_INLINE Vec unless_clipped(Vec grad, Vec x, float limit) {
  return if_less(max(x, sub(splat(0), x)), splat(limit), grad);
}

FLASH_ELMO_INLINE Vec relu(Vec x) { return max(splat(0), x); }

// exp(Rate * x), to 2e-7 of itself. The exponent stops at 30 either way: the gates are saturated
// long before, and their products then neither overflow nor turn denormal, which is slow.
template <int Rate>
FLASH_ELMO_INLINE Vec exp_of(Vec x) {
  constexpr float kLog2 = 0.69314718056f, a = Rate;
  x = clip(x, 30 / (a < 0 ? -a : a));
  const Vec biased = fma(x, splat(a / kLog2), splat(kRounder + 127));
  const Vec rest = fma(sub(biased, splat(kRounder + 127)), splat(-kLog2 / a), x);
  Vec series = splat(a * a * a * a * a * a / 720);
  series = fma(series, rest, splat(a * a * a * a * a / 120));
  series = fma(series, rest, splat(a * a * a * a / 24));
  series = fma(series, rest, splat(a * a * a / 6));
  series = fma(series, rest, splat(a * a / 2));
  series = fma(series, rest, splat(a));
  series = fma(series, rest, splat(1));
  return mul(series, as_floats(shift_left<23>(as_ints(biased))));
}

// x * sigmoid(a), given exp(-a).
FLASH_ELMO_INLINE Vec times_sigmoid(Vec x, Vec exp_a) { return div(x, add(splat(1), exp_a)); }

// sigmoid(a) * tanh(b) in one division, given exp(-a) and exp(-2 b).
FLASH_ELMO_INLINE Vec sigmoid_times_tanh(Vec exp_a, Vec exp_b) {
  return div(sub(splat(1), exp_b), mul(add(splat(1), exp_b), add(splat(1), exp_a)));
}

FLASH_ELMO_INLINE Vec sigmoid(Vec x) { return times_sigmoid(splat(1), exp_of<-1>(x)); }

// The slopes of the sigmoid and the tanh, from their values.
FLASH_ELMO_INLINE Vec sigmoid_slope(Vec y) { return mul(y, sub(splat(1), y)); }
FLASH_ELMO_INLINE Vec tanh_slope(Vec y) { return sub(splat(1), mul(y, y)); }

FLASH_ELMO_INLINE Vec tanh(Vec x) { return sigmoid_times_tanh(splat(0), exp_of<-2>(x)); }

}  // namespace
}  // namespace flash_elmo

// Activations and partial loads, over whichever simd/ header came first.
#pragma once

#include <cstring>

#include "layout.h"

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

// Combine the lanes in halves, so that the order is that of any wider vector's last steps.
template <int Gap = kLanes / 2, class Combine>
FLASH_ELMO_INLINE float across(Vec x, Combine combine) {
  if constexpr (Gap > 0) {
    return across<Gap / 2>(combine(x, swap_lanes<Gap>(x)), combine);
  } else {
    float lanes[kLanes];
    store(lanes, x);
    return lanes[0];
  }
}

FLASH_ELMO_INLINE Vec clip(Vec x, float limit) { return min(splat(limit), max(splat(-limit), x)); }

// The gradient that passes back through clip(x, limit). x may be the clipped value.
FLASH_ELMO_INLINE Vec unless_clipped(Vec grad, Vec x, float limit) {
  return if_less(max(x, sub(splat(0), x)), splat(limit), grad);
}

FLASH_ELMO_INLINE Vec relu(Vec x) { return max(splat(0), x); }

// A polynomial of this degree gives an exponential to 2e-7 of itself. Degree 4 gives 6e-5, and
// degree 3 gives 8e-4.
constexpr int kFullDegree = 6;

// exp(Rate * x) is power * (1 + rest * series).
struct Exponential {
  Vec power, rest, series;
};

// The exponent stops at 30 either way: the gates are saturated long before, and their products then
// neither overflow nor turn denormal, which is slow.
template <int Rate, int Degree>
FLASH_ELMO_INLINE Exponential exponential(Vec x) {
  constexpr float kLog2 = 0.69314718056f, a = Rate;
  constexpr float kTaylor[] = {1,
                               a,
                               a * a / 2,
                               a * a * a / 6,
                               a * a * a * a / 24,
                               a * a * a * a * a / 120,
                               a * a * a * a * a * a / 720};
  x = clip(x, 30 / (a < 0 ? -a : a));
  const Vec biased = fma(x, splat(a / kLog2), splat(kRounder + 127));
  const Vec rest = fma(sub(biased, splat(kRounder + 127)), splat(-kLog2 / a), x);
  Vec series = splat(kTaylor[Degree]);
  FLASH_ELMO_UNROLL
  for (int i = Degree - 1; i > 0; --i) series = fma(series, rest, splat(kTaylor[i]));
  return {as_floats(shift_left<23>(as_ints(biased))), rest, series};
}

template <int Rate, int Degree = kFullDegree>
FLASH_ELMO_INLINE Vec exp_of(Vec x) {
  const Exponential e = exponential<Rate, Degree>(x);
  return mul(fma(e.series, e.rest, splat(1)), e.power);
}

// x * sigmoid(a), given exp(-a).
FLASH_ELMO_INLINE Vec times_sigmoid(Vec x, Vec exp_a) { return div(x, add(splat(1), exp_a)); }

// A tanh in two stages, of which the second shares its division with a sigmoid:
// finish(exp(-a), start(b)) is sigmoid(a) * tanh(b). This one's error is absolute.
template <int Degree = kFullDegree>
struct AbsoluteTanh {
  static FLASH_ELMO_INLINE Vec start(Vec b) { return exp_of<-2, Degree>(b); }
  static FLASH_ELMO_INLINE Vec finish(Vec exp_a, Vec exp_b) {
    return div(sub(splat(1), exp_b), mul(add(splat(1), exp_b), add(splat(1), exp_a)));
  }
  static FLASH_ELMO_INLINE Vec as_relative(Vec started) { return sub(splat(1), started); }
};

// This one starts with 1 - exp(-2 b), and so keeps the digits of a small b.
template <int Degree = kFullDegree>
struct RelativeTanh {
  static FLASH_ELMO_INLINE Vec start(Vec b) {
    const Exponential e = exponential<-2, Degree>(b);
    return fma(mul(e.series, e.rest), sub(splat(0), e.power), sub(splat(1), e.power));
  }
  static FLASH_ELMO_INLINE Vec finish(Vec exp_a, Vec started) {
    return div(started, mul(sub(splat(2), started), add(splat(1), exp_a)));
  }
  static FLASH_ELMO_INLINE Vec as_relative(Vec started) { return started; }
};

FLASH_ELMO_INLINE Vec sigmoid(Vec x) { return times_sigmoid(splat(1), exp_of<-1>(x)); }

// The slopes of the sigmoid and the tanh, from their values.
FLASH_ELMO_INLINE Vec sigmoid_slope(Vec y) { return mul(y, sub(splat(1), y)); }
FLASH_ELMO_INLINE Vec tanh_slope(Vec y) { return sub(splat(1), mul(y, y)); }

template <class Tanh>
FLASH_ELMO_INLINE Vec tanh(Vec x) {
  return Tanh::finish(splat(0), Tanh::start(x));
}

}  // namespace
}  // namespace flash_elmo

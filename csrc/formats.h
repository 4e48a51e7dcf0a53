// The three precisions. Each tells the product in gemm.h how to do its arithmetic:
//
//   Input      the type in which a row of activations is stored
//   convert    stores one row so, and returns the scale that undoes it
//   kParts     how many multiplies one word of weights takes
//   weights    loads a vector of words for one part; `input` broadcasts what goes with it
//   dot        adds their product to a Sum
//   finish     turns a Sum into floats, given the panel's header and the row's scale
#pragma once

#include "vector_math.h"

namespace flash_elmo {
namespace {

template <class Dot, Precision P>
struct FloatFormat : Dot {
  using Sum = Vec;
  static constexpr Precision kPrecision = P;
  static float convert(const float* from, Index size, typename Dot::Input* to) {
    for (Index i = 0; i < size; i += kLanes) Dot::put(to + i, load_up_to(from + i, size - i));
    return 1;
  }
  static Vec finish(Sum sum, const Word* header, float) {
    return add(sum, as_floats(load(header)));
  }
};

struct Fp32Dot {
  using Input = float;
  static constexpr int kParts = 1;
  static void put(Input* to, Vec x) { store(to, x); }
  static Vec weights(const Word* from, int) { return as_floats(load(from)); }
  static Vec input(const Input* from, int part) { return splat(from[part]); }
  static Vec dot(Vec sum, Vec x, Vec w) { return fma(x, w, sum); }
};

#ifndef FLASH_ELMO_BF16
// With no bf16 multiply, only the weights are smaller: they are widened on the way in.
struct Bf16Dot : Fp32Dot {
  static constexpr int kParts = 2;
  static Vec weights(const Word* from, int part) {
    return as_floats(part ? high_halves(load(from)) : shift_left<16>(load(from)));
  }
};
#endif

using Fp32 = FloatFormat<Fp32Dot, Precision::kFp32>;
using Bf16 = FloatFormat<Bf16Dot, Precision::kBf16>;

// Each row has its own scale, so its result does not depend on the other rows.
struct Int8 : Int8Dot {
  using Sum = Ints;
  static constexpr Precision kPrecision = Precision::kInt8;
  static float convert(const float* from, Index size, Input* to) {
    Vec peaks = splat(1e-20f), poison = splat(0);
    for (Index i = 0; i < size; i += kLanes) {
      const Vec x = load_up_to(from + i, size - i);
      peaks = max(peaks, max(x, sub(splat(0), x)));
      poison = add(poison, sub(x, x));  // NaN if x is not finite, which rounding would hide
    }
    float lanes[kLanes], peak = 0;
    store(lanes, add(peaks, poison));
    for (float lane : lanes) peak = lane > peak || lane != lane ? lane : peak;
    const Vec factor = splat(127 / peak);
    for (Index i = 0; i < size; i += kLanes)
      put(to + i, as_ints(add(mul(load_up_to(from + i, size - i), factor), splat(kRounder))));
    return peak / 127;
  }
  static Vec finish(Sum sum, const Word* header, float row_scale) {
    const Vec scale = mul(as_floats(load(header + kColumns)), splat(row_scale));
    return fma(to_floats(corrected(sum, header + 2 * kColumns)), scale, as_floats(load(header)));
  }
};

}  // namespace
}  // namespace flash_elmo

// The four precisions. Each tells the product in gemm.h how to do its arithmetic:
//
//   Input      the type in which a row of activations is stored
//   convert    stores one row so, given the matrix's factors, and returns the scale that undoes it
//   kParts     how many multiplies one word of weights takes
//   weights    loads a vector of words for one part; `input` broadcasts what goes with it
//   dot        adds their product to a Sum
//   finish     turns a Sum into floats, given the panel's header and the row's scale
//   kDegree    of the polynomial for the gates' exponentials, whose error the format's own dwarfs
#pragma once

#include <math.h>

#include "vector_math.h"

namespace flash_elmo {
namespace {

template <class Dot, Precision P>
struct FloatFormat : Dot {
  using Sum = Vec;
  static constexpr Precision kPrecision = P;
  static constexpr int kDegree = kFullDegree;
  static float convert(const float* from, Index size, const Word*, typename Dot::Input* to) {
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

// One scale for a whole row would ruin the rest of a row that has outliers. So each input is first
// multiplied by its factor, which is the size of its weights, and the packed weights have had the
// inverse. Each row has its own scale, so its result does not depend on the other rows.
struct Int16 : Int16Dot {
  using Input = std::int16_t;
  using Sum = Ints;
  static constexpr Precision kPrecision = Precision::kInt16;
  static constexpr int kDegree = 4;

  static float convert(const float* from, Index size, const Word* factors, Input* to) {
    const auto at = [=](Index i) {
      return mul(load_up_to(from + i, size - i), as_floats(load(factors + i)));
    };
    float gain = 1, step = step_of(at, size);
    if (!(step > 0x1p-55f && step < 0x1p+25f)) {  // the squares may have left float32's range
      gain = step < 1 ? 0x1p+90f : 0x1p-90f;
      step = step_of([=](Index i) { return mul(at(i), splat(gain)); }, size);
    }
    const Vec factor = splat(1 / step);
    for (Index i = 0; i < size; i += kLanes)
      put(to + i, as_ints(add(mul(mul(at(i), splat(gain)), factor), splat(kRounder))));
    return step / gain + (step - step);  // NaN if the row is not finite
  }

  // What one unit stands for: see kInt16Norm. Every target adds the squares in the same order.
  template <class At>
  static FLASH_ELMO_INLINE float step_of(At at, Index size) {
    Vec squares[kColumns / kLanes] = {}, most = splat(0x1p-124f);
    for (Index i = 0; i < size; i += kColumns) {
      FLASH_ELMO_UNROLL
      for (int v = 0; v < kColumns / kLanes; ++v) {
        const Vec x = at(i + v * kLanes), square = mul(x, x);
        squares[v] = add(squares[v], square);
        most = max(most, square);
      }
    }
    for (int gap = kColumns / kLanes / 2; gap; gap /= 2)
      for (int v = 0; v < gap; ++v) squares[v] = add(squares[v], squares[v + gap]);
    const float by_norm = sqrtf(across(squares[0], add)) / kInt16Norm;
    const float by_peak = sqrtf(across(most, max)) / kInt16Peak;
    return by_peak > by_norm ? by_peak : by_norm;
  }

  static Vec finish(Sum sum, const Word* header, float row_scale) {
    const Vec scaled = mul(to_floats(sum), as_floats(load(header + kColumns)));
    return fma(scaled, splat(row_scale), as_floats(load(header)));
  }
};

// As Int16, but eight bits need more care. The factors have random signs, and a Hadamard matrix
// then spreads each value over its run of 64.
struct Int8 : Int8Dot {
  using Sum = Ints;
  static constexpr Precision kPrecision = Precision::kInt8;
  static constexpr int kDegree = 3;
  static constexpr int kRun = kRotated / kLanes;

  static float convert(const float* from, Index size, const Word* factors, Input* to) {
    constexpr Index kHeld = 2048;  // the rest of a longer row is rotated twice
    float held[kHeld];
    Vec run[kRun], peaks = splat(1e-20f), poison = splat(0);
    for (Index i = 0; i < size; i += kRotated) {
      rotate(from + i, size - i, factors + i, run);
      // NaN if any is not finite, which rounding would hide.
      poison = add(poison, sub(run[0], run[0]));
      FLASH_ELMO_UNROLL
      for (int v = 0; v < kRun; ++v) {
        peaks = max(peaks, max(run[v], sub(splat(0), run[v])));
        if (i < kHeld) store(held + i + v * kLanes, run[v]);
      }
    }
    const float peak = across(peaks, max) + across(poison, add);
    const Vec factor = splat(127 / peak);
    for (Index i = 0; i < size; i += kRotated) {
      if (i >= kHeld) rotate(from + i, size - i, factors + i, run);
      FLASH_ELMO_UNROLL
      for (int v = 0; v < kRun; ++v) {
        const Vec x = i < kHeld ? load(held + i + v * kLanes) : run[v];
        put(to + i + v * kLanes, as_ints(add(mul(x, factor), splat(kRounder))));
      }
    }
    return peak / 127;
  }

  // Every target makes the same sums and differences in the same order.
  static FLASH_ELMO_INLINE void rotate(const float* from, Index size, const Word* factors,
                                       Vec* run) {
    FLASH_ELMO_UNROLL
    for (int v = 0; v < kRun; ++v) {
      const int at = v * kLanes;
      run[v] = mix_lanes<1>(mul(load_up_to(from + at, size - at), as_floats(load(factors + at))));
    }
    FLASH_ELMO_UNROLL
    for (int gap = 1; gap < kRun; gap *= 2) {
      FLASH_ELMO_UNROLL
      for (int v = 0; v < kRun; ++v) {
        if (v & gap) continue;
        const Vec a = run[v], b = run[v + gap];
        run[v] = add(a, b);
        run[v + gap] = sub(a, b);
      }
    }
  }

  template <int Gap>
  static FLASH_ELMO_INLINE Vec mix_lanes(Vec x) {
    if constexpr (Gap == kLanes) {
      return x;
    } else {
      float signs[kLanes];
      FLASH_ELMO_UNROLL
      for (int i = 0; i < kLanes; ++i) signs[i] = i & Gap ? -1.0f : 1.0f;
      return mix_lanes<2 * Gap>(fma(x, load(signs), swap_lanes<Gap>(x)));
    }
  }

  static Vec finish(Sum sum, const Word* header, float row_scale) {
    const Vec scale = mul(as_floats(load(header + kColumns)), splat(row_scale));
    return fma(to_floats(corrected(sum, header + 2 * kColumns)), scale, as_floats(load(header)));
  }
};

// body(F{}), for the format F of that precision.
template <class Body>
auto with_format(Precision precision, Body body) {
  if (precision == Precision::kInt8) return body(Int8{});
  if (precision == Precision::kInt16) return body(Int16{});
  if (precision == Precision::kBf16) return body(Bf16{});
  return body(Fp32{});
}

}  // namespace
}  // namespace flash_elmo

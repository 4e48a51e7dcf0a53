// The highway's gradient, back through the blend and both activations in one pass.
#pragma once

#include "denormals.h"
#include "kernels.h"
#include "runtime.h"
#include "vector_math.h"

namespace flash_elmo {
namespace {

inline void highway_backward(const HighwayBackwardCall& a, int threads) {
  const Index channels = a.x.shape[1];
  parallel_ranges(a.x.shape[0], channels, threads, [&](Index begin, Index end, int) {
    const FlushedDenormals flushed;
    for (Index row = begin; row < end; ++row)
      for (Index i = 0; i < channels; i += kLanes) {
        const Index at = row * channels + i, wide = at + row * channels, left = channels - i;
        const Vec transformed = load_up_to(a.saved.data + wide, left);
        const Vec carry = load_up_to(a.saved.data + wide + channels, left);
        const Vec grad = load_up_to(a.grad.data + at, left), carried = mul(grad, carry);
        const Vec difference = sub(load_up_to(a.x.data + at, left), transformed);
        store_up_to(a.grad_x.data + at, carried, left);
        store_up_to(a.grad_sums.data + wide, if_less(splat(0), transformed, sub(grad, carried)),
                    left);
        store_up_to(a.grad_sums.data + wide + channels,
                    mul(mul(grad, difference), sigmoid_slope(carry)), left);
      }
  });
}

}  // namespace
}  // namespace flash_elmo

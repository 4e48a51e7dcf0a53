// The highway layer: both products and the gate in one pass.
#pragma once

#include "linear.h"

namespace flash_elmo {
namespace {

template <class F>
void highway(const Highway& a, int threads) {
  constexpr Index kHalf = kBlockColumns / 2;
  const Index channels = a.x.shape[1];
  multiply<F>(a.x, a.weights, threads, [&](Index row, Index block, const float* sums) {
    for (Index i = 0; i < kHalf && block * kHalf + i < channels; i += kLanes) {
      const Index left = channels - block * kHalf - i, at = (row + 1) * channels - left;
      const Vec transformed = relu(load(sums + i)), carry = sigmoid(load(sums + kHalf + i));
      const Vec x = load_up_to(a.x.data + at, left);
      store_up_to(a.out.data + at, fma(carry, sub(x, transformed), transformed), left);
    }
  });
}

}  // namespace
}  // namespace flash_elmo

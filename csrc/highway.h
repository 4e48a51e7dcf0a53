// The highway layer: both products and the gate in one pass.
#pragma once

#include "linear.h"

namespace flash_elmo {
namespace {

inline void highway(const HighwayCall& a, int threads) {
  constexpr Index kHalf = kBlockColumns / 2;
  const Index channels = a.x.shape[1];
  const auto place = [&](Index row, Index block) {
    return a.out.data + row * channels + block * kHalf;
  };
  const auto finish = [&](Index row, Index block, const float* sums) {
    const Index count = lesser(kHalf, channels - block * kHalf);
    const float* x = a.x.data + row * channels + block * kHalf;
    float* out = place(row, block);
    for (Index i = 0; i < count; i += kLanes) {
      const Vec transformed = relu(load(sums + i)), carry = sigmoid(load(sums + kHalf + i));
      const Vec difference = sub(load_up_to(x + i, count - i), transformed);
      store_up_to(out + i, fma(carry, difference, transformed), count - i);
      if (!a.saved.shape[0]) continue;
      float* saved = a.saved.data + row * 2 * channels + block * kHalf + i;
      store_up_to(saved, transformed, count - i);
      store_up_to(saved + channels, carry, count - i);
    }
  };
  with_format(a.weights.precision, [&](auto format) {
    multiply<decltype(format)>(a.x, nullptr, a.x.shape[0], a.weights, threads, place, finish);
  });
}

}  // namespace
}  // namespace flash_elmo

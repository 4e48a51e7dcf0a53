// One chosen entry of each row's log-softmax, without ever storing the row's logits.
// The product is in the weights' precision, and the exponentials are always in float32.
#pragma once

#include <math.h>

#include "linear.h"

namespace flash_elmo {
namespace {

constexpr float kAbsent = -3e38f;  // a logit that adds nothing to a sum of exponentials

// Every lane of the result holds all lanes of x, combined.
template <int Gap = 1, class Combine>
FLASH_ELMO_INLINE Vec across_lanes(Vec x, Combine combine) {
  if constexpr (Gap == kLanes)
    return x;
  else
    return across_lanes<2 * Gap>(combine(x, swap_lanes<Gap>(x)), combine);
}

// A sum of exponentials, as total * exp(peak), which cannot overflow.
struct ExpSum {
  float peak, total;
};

// Of weight(i) * exp(x[i]), where `count` is a whole number of vectors.
template <class Weight>
FLASH_ELMO_INLINE ExpSum exp_sum(const float* x, Index count, Weight weight) {
  Vec peak = load(x), total = splat(0);
  for (Index i = kLanes; i < count; i += kLanes) peak = max(peak, load(x + i));
  peak = across_lanes(peak, [](Vec a, Vec b) { return max(a, b); });
  for (Index i = 0; i < count; i += kLanes)
    total = fma(weight(i), exp_of<1>(sub(load(x + i), peak)), total);
  float peaks[kLanes], totals[kLanes];
  store(peaks, peak);
  store(totals, across_lanes(total, [](Vec a, Vec b) { return add(a, b); }));
  return {peaks[0], totals[0]};
}

// Each block of logits is summed while it is in the cache, and then each row's blocks are summed
// in one order. So a row's bits depend neither on the other rows nor on the threads.
inline void log_softmax(const LogSoftmaxCall& a, int threads) {
  const Index rows = a.x.shape[0], blocks = a.weights.blocks;
  const Index stride = round_up(blocks, kBlockColumns);
  Scratch<float> peaks(rows * stride), totals(rows * stride);
  const auto nothing_to_fetch = [&](Index, Index) { return peaks.at(0); };
  const auto sum_block = [&](Index row, Index block, float* logits) {
    const Index first = block * kBlockColumns, chosen = a.targets[row] - first;
    if (chosen >= 0 && chosen < kBlockColumns) a.out[row] = logits[chosen];
    for (Index i = a.width - first; i < kBlockColumns; ++i) logits[i] = kAbsent;
    const ExpSum sum = exp_sum(logits, kBlockColumns, [](Index) { return splat(1); });
    *peaks.at(row * stride + block) = sum.peak;
    *totals.at(row * stride + block) = sum.total;
  };
  with_format(a.weights.precision, [&](auto format) {
    multiply<decltype(format)>(a.x, nullptr, rows, a.weights, threads, nothing_to_fetch, sum_block);
  });
  parallel_ranges(rows, stride, threads, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      float *peak = peaks.at(row * stride), *total = totals.at(row * stride);
      for (Index i = blocks; i < stride; ++i) peak[i] = kAbsent, total[i] = 0;
      const ExpSum sum = exp_sum(peak, stride, [&](Index i) { return load(total + i); });
      const double above_peak = static_cast<double>(a.out[row]) - sum.peak;
      a.out[row] = static_cast<float>(above_peak - log(static_cast<double>(sum.total)));
    }
  });
}

}  // namespace
}  // namespace flash_elmo

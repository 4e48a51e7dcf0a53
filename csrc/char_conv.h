// Character lookup, convolution, maximum over positions and activation, one word at a time.
#pragma once

#include "gemm.h"
#include "kernels.h"

namespace flash_elmo {
namespace {

// Windows that lie wholly in the padding are all alike, so only the first of them counts.
inline Index distinct_windows(const std::int32_t* ids, Index characters, Index span) {
  Index padding = characters - 1;
  while (padding > 0 && ids[padding - 1] == ids[padding]) --padding;
  return lesser(padding, characters - span) + 1;
}

inline void embed(const std::int32_t* ids, Index count, Array<const float, 2> table, float* to) {
  const Index size = table.shape[1];
  for (Index i = 0; i < count; ++i)
    std::memcpy(to + i * size, table.data + ids[i] * size, size * sizeof(float));
}

// The number of the first window whose sum is `most`.
inline Vec strongest_window(const float* sums, Index windows, Vec most) {
  Vec found = splat(0);
  for (Index w = windows - 1; w >= 0; --w) {
    const Vec here = splat(static_cast<float>(w));
    found = add(here, if_less(load(sums + w * kBlockColumns), most, sub(found, here)));
  }
  return found;
}

inline void char_conv(const CharConvCall& a, int threads) {
  const Index characters = a.ids.shape[1], size = a.embedding.shape[1];
  const Index per_worker = round_up(characters * (kBlockColumns + size), kColumns);
  Scratch<float> scratch(threads * per_worker);
  const auto convolve = [&](Index begin, Index end, int worker) {
    float* sums = scratch.at(worker * per_worker);
    float* embedded = sums + characters * kBlockColumns;
    // A window is a run of the embedded word, so the rows of the product simply overlap.
    const Rows<Fp32> x{embedded, size, /*scales, which float32 ignores*/ embedded};
    for (Index word = begin; word < end; ++word) {
      const std::int32_t* ids = a.ids.data + word * characters;
      const Index windows = distinct_windows(ids, characters, a.span);
      embed(ids, windows + a.span - 1, a.embedding, embedded);
      const Index row = word * a.out.shape[1] + a.first;
      for (Index at = 0; at < a.count; at += kBlockColumns) {
        const Block filter = block_of(a.filter, at / kBlockColumns);
        multiply_block<Fp32>(x, windows, filter, filter, sums, kBlockColumns);
        for (Index i = 0; i < kBlockColumns && at + i < a.count; i += kLanes) {
          Vec most = load(sums + i);
          for (Index w = 1; w < windows; ++w) most = max(most, load(sums + w * kBlockColumns + i));
          const Index to = row + at + i, left = a.count - at - i;
          store_up_to(a.out.data + to, a.use_tanh ? tanh<AbsoluteTanh<>>(most) : relu(most), left);
          if (a.saved.shape[0])
            store_up_to(a.saved.data + to, strongest_window(sums + i, windows, most), left);
        }
      }
    }
  };
  parallel_ranges(a.ids.shape[0], a.count * a.span * size / 4, threads, convolve);
}

}  // namespace
}  // namespace flash_elmo

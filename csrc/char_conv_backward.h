// The convolution's gradients. A filter's gradient passes only through its strongest window, so
// this does one window's work for each word and filter, and none where the ReLU is shut.
#pragma once

#include "char_conv.h"
#include "denormals.h"

namespace flash_elmo {
namespace {

FLASH_ELMO_INLINE void add_scaled(float* to, const float* from, Vec scale, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    const Index left = count - i;
    store_up_to(to + i, fma(scale, load_up_to(from + i, left), load_up_to(to + i, left)), left);
  }
}

inline void zero(float* to, Index count) { std::memset(to, 0, count * sizeof(float)); }

// Each job has its own filters and its own share of the embedding's gradient, so the bits do not
// depend on the number of threads.
inline void char_conv_backward(const CharConvBackwardCall& a, int threads) {
  const Index characters = a.ids.shape[1], size = a.embedding.shape[1], span = a.filter.shape[1];
  const Index window = span * size, table = a.embedding.shape[0] * size;
  const Index per_word = round_up(characters * size, kColumns);
  constexpr Index kShareFilters = 32;
  const Index count = ceil_div(a.filter.shape[0], kShareFilters);
  Scratch<float> scratch(threads * 2 * per_word), shares(count * table);
  parallel_for(count, threads, false, [&](Index share, Index, int worker) {
    const FlushedDenormals flushed;
    const Index begin = share * kShareFilters;
    const Index end = lesser(begin + kShareFilters, a.filter.shape[0]);
    float* embedded = scratch.at(worker * 2 * per_word);
    float* grad_embedded = embedded + per_word;
    float* grad_table = shares.at(share * table);
    zero(grad_table, table);
    zero(a.grad_filter.data + begin * window, (end - begin) * window);
    zero(a.grad_bias.data + begin, end - begin);
    for (Index word = 0; word < a.ids.shape[0]; ++word) {
      const std::int32_t* ids = a.ids.data + word * characters;
      const Index used = distinct_windows(ids, characters, span) + span - 1;
      embed(ids, used, a.embedding, embedded);
      zero(grad_embedded, used * size);
      for (Index filter = begin; filter < end; ++filter) {
        const Index at = word * a.out.shape[1] + a.first + filter;
        const float out = a.out.data[at];
        if (!a.use_tanh && out <= 0) continue;
        const float grad = a.grad.data[at] * (a.use_tanh ? 1 - out * out : 1);
        const Index start = static_cast<Index>(a.saved.data[at]) * size;
        a.grad_bias.data[filter] += grad;
        add_scaled(a.grad_filter.data + filter * window, embedded + start, splat(grad), window);
        add_scaled(grad_embedded + start, a.filter.data + filter * window, splat(grad), window);
      }
      for (Index i = 0; i < used; ++i)
        add_scaled(grad_table + ids[i] * size, grad_embedded + i * size, splat(1), size);
    }
  });
  for (Index share = 0; share < count; ++share)
    add_scaled(a.grad_embedding.data, shares.at(share * table), splat(1), table);
}

}  // namespace
}  // namespace flash_elmo

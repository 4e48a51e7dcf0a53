// Whole matrix products: the word projection, and the LSTM's input product.
#pragma once

#include "gemm.h"
#include "kernels.h"

namespace flash_elmo {
namespace {

// Enough rows to hide the reading of the weights, and few enough to stay in the caches.
constexpr Index kChunkRows = 144;

// Multiply `total` rows of x by w, which `from` lists. finish(row, block, sums) writes each row's
// 64 sums to place(row, block).
template <class F, class Place, class Finish>
void multiply(Array<const float, 2> x, const Index* from, Index total, const Matrix& w, int threads,
              Place place, Finish finish) {
  const Index depth = x.shape[1], most = lesser(total, kChunkRows);
  RowBuffer<F> inputs(most, depth);
  Scratch<float> all_sums(threads * most * kBlockColumns);
  for (Index chunks = ceil_div(total, kChunkRows), chunk = 0; chunk < chunks; ++chunk) {
    const Index start = total * chunk / chunks, rows = total * (chunk + 1) / chunks - start;
    parallel_ranges(rows, depth, threads, [&](Index begin, Index end, int) {
      for (Index row = begin; row < end; ++row)
        inputs.set(row, x.data + row_at(from, start + row) * depth, factors_of(w));
    });
    const Split split(w.blocks, rows, threads);
    parallel_for(split.jobs(), threads, chunk % 2, [&](Index job, Index next, int worker) {
      const Index block = split.part(job), first = split.first_row(job),
                  count = split.row_count(job);
      float* sums = all_sums.at(worker * most * kBlockColumns);
      multiply_block<F>(inputs.from(first), count, block_of(w, block),
                        block_of(w, split.part(next)), sums, kBlockColumns,
                        [&](Index row) { return place(start + first + row, block); });
      for (Index row = 0; row < count; ++row)
        finish(start + first + row, block, sums + row * kBlockColumns);
    });
  }
}

inline void linear(const LinearCall& a, int threads) {
  const Index width = a.out.shape[1];
  const auto place = [&](Index row, Index block) {
    return a.out.data + row_at(a.to, row) * width + block * kBlockColumns;
  };
  const auto finish = [&](Index row, Index block, const float* sums) {
    const Index count = lesser(kBlockColumns, width - block * kBlockColumns);
    float* out = place(row, block);
    for (Index i = 0; i < count; i += kLanes) store_up_to(out + i, load(sums + i), count - i);
  };
  with_format(a.weights.precision, [&](auto format) {
    multiply<decltype(format)>(a.x, a.from, a.count, a.weights, threads, place, finish);
  });
}

}  // namespace
}  // namespace flash_elmo

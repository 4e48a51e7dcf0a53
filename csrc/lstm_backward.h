// The LSTM's gradient, from the last step to the first.
//
// It mirrors lstm.h. A thread takes a group of cells back through the projection, the cell update
// and its share of the recurrent product, and the shares are added in group order.
#pragma once

#include "denormals.h"
#include "lstm.h"

namespace flash_elmo {
namespace {

class LstmBackwardRun {
 public:
  LstmBackwardRun(const LstmBackwardCall& args, int threads)
      : a_(args),
        threads_(threads),
        projects_(args.projection.blocks),
        rows_(args.sizes.data[0]),
        width_(args.out.shape[1]),
        cells_(args.grad_c.shape[1]),
        width_blocks_(ceil_div(width_, kBlockColumns)),
        groups_(ceil_div(cells_, args.group_cells)),
        gates_stride_(4 * args.group_cells + kColumns),
        projected_(rows_, width_),
        sums_(threads * rows_ * kBlockColumns),
        gates_(threads * rows_ * gates_stride_),
        shares_(groups_, rows_, width_blocks_) {}

  void run() {
    Index token = a_.out.shape[0], later_rows = 0;
    for (Index t = a_.sizes.shape[0] - 1; t >= 0; later_rows = a_.sizes.data[t--]) {
      const Index rows = a_.sizes.data[t];
      token -= rows;
      each_row(rows, [&](Index row) {
        if (row < later_rows) add_shares(row);
        start_row(token + row, row);
      });
      const Split split(groups_, rows, threads_);
      parallel_for(split.jobs(), threads_, t % 2, [&](Index job, Index next, int worker) {
        run_group(split.part(job), split.part(next), token, split.first_row(job),
                  split.row_count(job), worker);
      });
    }
    each_row(rows_, [&](Index row) { add_shares(row); });
  }

 private:
  template <class Body>
  void each_row(Index rows, Body body) {
    parallel_ranges(rows, groups_ * width_, threads_, [&](Index begin, Index end, int) {
      const FlushedDenormals flushed;
      for (Index row = begin; row < end; ++row) body(row);
    });
  }

  void add_shares(Index row) {
    for (Index i = 0; i < width_; i += kLanes)
      store_up_to(a_.grad_h.data + row * width_ + i, shares_.total(row, i), width_ - i);
  }

  void start_row(Index token, Index row) {
    for (Index i = 0; i < width_; i += kLanes) {
      const Index at = token * width_ + i, left = width_ - i;
      const Vec grad = add(load_up_to(a_.grad.data + at, left),
                           load_up_to(a_.grad_h.data + row * width_ + i, left));
      const Vec out = load_up_to(a_.out.data + at, left);
      store_up_to(a_.grad_projected.data + at, unless_clipped(grad, out, a_.proj_clip), left);
    }
    projected_.set(row, a_.grad_projected.data + token * width_);
  }

  void run_group(Index group, Index next_group, Index token, Index first, Index rows, int worker) {
    const FlushedDenormals flushed;
    const Index size = a_.group_cells, begin = group * size, end = lesser(begin + size, cells_);
    const Index share = group * width_blocks_;
    float* sums = sums_.at(worker * rows_ * kBlockColumns);
    float* gates = gates_.at(worker * rows_ * gates_stride_);
    if (end - begin < size) std::memset(gates, 0, rows * gates_stride_ * sizeof(float));
    for (Index cell = begin; cell < end; cell += kBlockColumns) {
      const Index block = cell / kBlockColumns;
      Rows<Fp32> grads = projected_.from(first);
      if (projects_) {
        const Block next = cell + kBlockColumns < end ? block_of(a_.projection, block + 1)
                                                      : block_of(a_.recurrent, share);
        multiply_block<Fp32>(grads, rows, block_of(a_.projection, block), next, sums,
                             kBlockColumns);
        grads = {sums, kBlockColumns, sums};
      } else {
        grads.data += cell;
      }
      for (Index row = 0; row < rows; ++row)
        for (Index i = 0; i < kBlockColumns && cell + i < end; i += kLanes)
          undo_update(token + first + row, first + row, cell + i,
                      load(grads.data + row * grads.stride + i),
                      gates + row * gates_stride_ + cell + i - begin);
    }
    for (Index row = 0; row < rows; ++row)
      for (int k = 0; k < 4; ++k)
        std::memcpy(a_.grad_gates.data + ((token + first + row) * 4 + k) * cells_ + begin,
                    gates + row * gates_stride_ + k * size, (end - begin) * sizeof(float));
    for (Index i = 0; i < width_blocks_; ++i) {
      const Block next = i + 1 < width_blocks_ ? block_of(a_.recurrent, share + i + 1)
                         : projects_ ? block_of(a_.projection, next_group * size / kBlockColumns)
                                     : block_of(a_.recurrent, next_group * width_blocks_);
      multiply_block<Fp32>({gates, gates_stride_, /*scales, which float32 ignores*/ gates}, rows,
                           block_of(a_.recurrent, share + i), next,
                           shares_.at(group, first) + i * kBlockColumns, shares_.stride);
    }
  }

  // One vector of cells. `grad` is the gradient of what they gave the projection.
  FLASH_ELMO_INLINE void undo_update(Index token, Index row, Index cell, Vec grad, float* gates) {
    const float* saved = a_.saved.data +
                         (cell / kColumns * a_.saved.shape[1] + token) * kSavedColumns +
                         cell % kColumns;
    const auto exp = [saved](Gate k) { return load(saved + k * kColumns); };
    const Vec one = splat(1), before = load(saved + kBlockColumns);
    const Vec i = times_sigmoid(one, exp(kI)), f = times_sigmoid(one, exp(kF));
    const Vec g = RelativeTanh<>::finish(splat(0), exp(kG)), o = times_sigmoid(one, exp(kO));
    const float limit = a_.cell_clip;
    const Vec c = fma(f, before, mul(i, g)), squashed = tanh<RelativeTanh<>>(clip(c, limit));
    const Index left = cells_ - cell, size = a_.group_cells;
    float* later = a_.grad_c.data + row * cells_ + cell;
    const Vec grad_c =
        unless_clipped(fma(mul(grad, o), tanh_slope(squashed), load_up_to(later, left)), c, limit);
    store_up_to(later, mul(grad_c, f), left);
    if (projects_) store_up_to(a_.unprojected.data + token * cells_ + cell, mul(o, squashed), left);
    store_up_to(gates + kI * size, mul(mul(grad_c, g), sigmoid_slope(i)), left);
    store_up_to(gates + kF * size, mul(mul(grad_c, before), sigmoid_slope(f)), left);
    store_up_to(gates + kG * size, mul(mul(grad_c, i), tanh_slope(g)), left);
    store_up_to(gates + kO * size, mul(mul(grad, squashed), sigmoid_slope(o)), left);
  }

  const LstmBackwardCall& a_;
  const int threads_;
  const bool projects_;
  const Index rows_, width_, cells_, width_blocks_, groups_, gates_stride_;
  RowBuffer<Fp32> projected_;
  Scratch<float> sums_, gates_;
  Shares shares_;
};

inline void lstm_backward(const LstmBackwardCall& args, int threads) {
  if (args.sizes.shape[0]) LstmBackwardRun(args, threads).run();
}

}  // namespace
}  // namespace flash_elmo

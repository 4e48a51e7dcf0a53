// The LSTM, with or without a projection, and with both clips and the residual.
//
// The cells form fixed groups. A thread takes a group through its gates, its cell update and its
// share of the projection. The shares are then added in group order, so the bits do not depend
// on which thread took which group, or when. With no projection, the groups write side by side
// into a single share.
#pragma once

#include "linear.h"

namespace flash_elmo {
namespace {

enum Gate { kI, kF, kG, kO };

// In a window. Their input products are then still in the cache when they are read.
constexpr Index kWindowTokens = 288;
// Holding a row's input products costs about as much as reading this many lines of their weights.
constexpr Index kLinesForARow = 6;

// Each group's share of a product's result, for each row.
class Shares {
 public:
  Shares(Index groups, Index rows, Index blocks)
      : stride(blocks * kBlockColumns + kColumns),
        groups_(groups),
        rows_(rows),
        data_(groups * rows * stride) {}
  float* at(Index group, Index row) const { return data_.at((group * rows_ + row) * stride); }
  Vec total(Index row, Index column) const {
    Vec sum = load(at(0, row) + column);
    for (Index group = 1; group < groups_; ++group) sum = add(sum, load(at(group, row) + column));
    return sum;
  }
  const Index stride;

 private:
  const Index groups_, rows_;
  Scratch<float> data_;
};

// One direction's part in a call.
template <class F>
class LstmRun {
 public:
  LstmRun(const LstmCall& args, int threads)
      : a_(args),
        rows_(rows_at(0)),
        width_(args.h.shape[1]),
        blocks_(args.recurrent.blocks),
        width_blocks_(ceil_div(width_, kBlockColumns)),
        groups_(ceil_div(args.c.shape[1], args.group_cells)),
        projecting_(args.projection.blocks ? threads : 0),
        output_stride_((projecting_ ? args.group_cells : width_blocks_ * kBlockColumns) + kColumns),
        h_(rows_, width_),
        x_(args.holds_inputs ? rows_ : 0, args.table.shape[1]),
        converted_(projecting_ * rows_, args.group_cells),
        c_(blocks_ * rows_ * kColumns),
        sums_(threads * 2 * rows_ * kBlockColumns),
        outputs_(projecting_ * rows_ * output_stride_),
        shares_(projecting_ ? groups_ : 1, rows_, width_blocks_),
        window_(args.holds_inputs ? largest_window() : 0),
        products_(window_ * gates_width(args.input)) {}

  Index groups() const { return groups_; }
  Index rows_at(Index t) const { return t < a_.sizes.shape[0] ? a_.sizes.data[t] : 0; }
  Index share_floats() const { return (projecting_ ? groups_ : 1) * width_; }

  // The cell state goes to and from the caller's table a group at a time, by the thread that will
  // probably run that group.
  void load_state(Index group) {
    for (Index row = rows_ * group / groups_; row < rows_ * (group + 1) / groups_; ++row)
      h_.set(row, a_.h.data + row_at(a_.sources, row) * width_, factors_of(a_.recurrent));
    each_cell_vector(group, a_.sources, [](float* ours, float* theirs, Index n) {
      store(ours, load_up_to(theirs, n));
    });
  }

  void store_state(Index group) {
    each_cell_vector(group, a_.targets, [](float* ours, float* theirs, Index n) {
      store_up_to(theirs, load(ours), n);
    });
  }

  // Convert the inputs of step t, which starts at `token`, or make the next window's products.
  void prepare(Index t, Index token, int threads) {
    if (!a_.holds_inputs || !rows_at(t) || token < window_end_) return;
    const Index depth = a_.table.shape[1];
    in_step_ = has_own_product(t);
    if (in_step_)
      return parallel_ranges(rows_at(t), depth, threads, [&](Index begin, Index end, int) {
        for (Index row = begin; row < end; ++row)
          x_.set(row, a_.table.data + row_at(a_.index, token + row) * depth, factors_of(a_.input));
      });
    const Index count = window_from(t, window_), skipped = a_.index ? 0 : token;
    linear({{a_.table.data + skipped * depth, {a_.table.shape[0] - skipped, depth}},
            a_.input,
            count,
            a_.index ? a_.index + token : nullptr,
            nullptr,
            {products_.at(0), {count, gates_width(a_.input)}}},
           threads);
    window_begin_ = token, window_end_ = token + count;
  }

  void run_group(Index group, Index next_group, Index token, Index first, Index rows, int worker) {
    const Index group_blocks = a_.group_cells / kColumns, begin = group * group_blocks;
    const Index end = lesser(begin + group_blocks, blocks_);
    const Matrix projection = matrix_after(a_.projection, group);
    float* sums = sums_.at(worker * 2 * rows_ * kBlockColumns);
    float* from_x = sums + rows_ * kBlockColumns;
    float* outputs = projecting_ ? outputs_.at(worker * rows_ * output_stride_)
                                 : shares_.at(0, first) + begin * kColumns;
    const Matrix& leading = in_step_ ? a_.input : a_.recurrent;
    const Block after = block_of(leading, next_group * group_blocks);
    for (Index block = begin; block < end; ++block) {
      const auto gates = [&](Index row) {
        return in_step_ ? from_x + row * kBlockColumns
                        : products_of(token + first + row) + block * kBlockColumns;
      };
      const Block next = block + 1 < end ? block_of(leading, block + 1)
                         : projecting_   ? block_of(projection, 0)
                                         : after;
      const Block recurrent = block_of(a_.recurrent, block);
      if (in_step_)
        multiply_block<F>(x_.from(first), rows, block_of(a_.input, block), recurrent, from_x,
                          kBlockColumns);
      multiply_block<F>(h_.from(first), rows, recurrent, next, sums, kBlockColumns, gates);
      const auto update = [&](auto tanh) {
        using Tanh = decltype(tanh);
        for (Index row = 0; row < rows; ++row)
          exponentials<Tanh>(gates(row), sums + row * kBlockColumns);
        if (a_.saved.shape[0]) keep<Tanh>(block, token + first, rows, sums, cells(block, first));
        update_cells<Tanh>(rows, sums, cells(block, first), outputs + (block - begin) * kColumns);
      };
      a_.relative_tanh ? update(RelativeTanh<F::kDegree>{}) : update(AbsoluteTanh<F::kDegree>{});
    }
    if (!projecting_) return;
    for (Index row = 0; row < rows; ++row) {
      float* output = outputs + row * output_stride_;
      // A cell that is only padding has weights of zero, and so is NaN if an input is infinite.
      for (Index i = a_.c.shape[1] - begin * kColumns; i < a_.group_cells; ++i) output[i] = 0;
      converted_.set(worker * rows_ + row, output, factors_of(projection));
    }
    for (Index i = 0; i < width_blocks_; ++i) {
      const Block next = i + 1 < width_blocks_ ? block_of(projection, i + 1) : after;
      multiply_block<F>(converted_.from(worker * rows_), rows, block_of(projection, i), next,
                        shares_.at(group, first) + i * kBlockColumns, shares_.stride);
    }
  }

  void finish_row(Index token, Index row) {
    float* h = a_.h.data + row_at(a_.targets, row) * width_;
    for (Index i = 0; i < width_; i += kLanes) {
      const Index at = row_at(a_.places, token) * width_ + i, left = width_ - i;
      Vec sum = clip(shares_.total(row, i), a_.proj_clip);
      store_up_to(h + i, sum, left);
      if (a_.residual) sum = add(sum, load_up_to(a_.residual + at, left));
      store_up_to(a_.out + at, sum, left);
    }
    h_.set(row, h, factors_of(a_.recurrent));
  }

 private:
  // With enough rows, a step reads its input weights more cheaply than a window's products could be
  // written and read again. A last step has none to share them with. The sums are the same.
  bool has_own_product(Index t) const {
    const bool pays = rows_at(t) * kLinesForARow >= a_.input.lines || !rows_at(t + 1);
    return pays && a_.input.precision == F::kPrecision;
  }

  Index largest_window() const {
    Index t = 0;
    while (rows_at(t) && has_own_product(t)) ++t;
    return window_from(t, kWindowTokens);
  }

  // How many tokens the steps from t on have, stopping at `most` but taking at least one step.
  Index window_from(Index t, Index most) const {
    Index count = rows_at(t);
    while (rows_at(++t) && count + rows_at(t) <= most) count += rows_at(t);
    return count;
  }

  const float* products_of(Index token) const {
    return a_.holds_inputs ? products_.at((token - window_begin_) * gates_width(a_.input))
                           : a_.table.data + row_at(a_.index, token) * a_.table.shape[1];
  }

  // The cell update is three short loops, since one long chain of dependent operations would
  // leave the processor mostly waiting. This one turns the gates' sums into exp(-sum), or starts
  // their tanh.
  template <class Tanh>
  static void exponentials(const float* from_x, float* sums) {
    FLASH_ELMO_UNROLL
    for (int i = 0; i < kBlockColumns; i += kLanes) {
      const Vec sum = add(load(from_x + i), load(sums + i));
      store(sums + i, i / kColumns == kG ? Tanh::start(sum) : exp_of<-1, F::kDegree>(sum));
    }
  }

  template <class Tanh>
  void keep(Index block, Index token, Index rows, const float* exps, const float* c) const {
    float* to = a_.saved.data + (block * a_.saved.shape[1] + token) * kSavedColumns;
    for (Index row = 0; row < rows; ++row, to += kSavedColumns) {
      std::memcpy(to, exps + row * kBlockColumns, kBlockColumns * sizeof(float));
      for (int i = kG * kColumns; i < kO * kColumns; i += kLanes)
        store(to + i, Tanh::as_relative(load(to + i)));
      std::memcpy(to + kBlockColumns, c + row * kColumns, kColumns * sizeof(float));
    }
  }

  template <class Tanh>
  void update_cells(Index rows, const float* exps, float* c, float* outputs) const {
    const float limit = a_.cell_clip;
    const Index stride = output_stride_;
    const auto gate = [exps](Index row, int lane, Gate k) {
      return load(exps + row * kBlockColumns + k * kColumns + lane);
    };
    for (Index row = 0; row < rows; ++row)
      for (int i = 0; i < kColumns; i += kLanes) {
        const Vec saved = times_sigmoid(load(c + row * kColumns + i), gate(row, i, kF));
        const Vec added = Tanh::finish(gate(row, i, kI), gate(row, i, kG));
        store(c + row * kColumns + i, clip(add(saved, added), limit));
      }
    for (Index row = 0; row < rows; ++row)
      for (int i = 0; i < kColumns; i += kLanes)
        store(outputs + row * stride + i,
              Tanh::finish(gate(row, i, kO), Tanh::start(load(c + row * kColumns + i))));
  }

  // The cell state is held block by block, so that each thread has its own run of memory.
  float* cells(Index block, Index row) const { return c_.at((block * rows_ + row) * kColumns); }

  template <class Copy>
  void each_cell_vector(Index group, const Index* table_rows, Copy copy) {
    const Index count = a_.c.shape[1], begin = group * a_.group_cells;
    const Index end = lesser(begin + a_.group_cells, blocks_ * kColumns);
    for (Index row = 0; row < rows_; ++row)
      for (Index i = begin; i < end; i += kLanes)
        copy(cells(i / kColumns, row) + i % kColumns,
             a_.c.data + row_at(table_rows, row) * count + i, count - i);
  }

  const LstmCall& a_;
  const Index rows_, width_, blocks_, width_blocks_, groups_;
  const Index projecting_;  // how many threads need room for a projection's inputs
  const Index output_stride_;
  RowBuffer<F> h_, x_, converted_;
  Scratch<float> c_, sums_, outputs_;
  Shares shares_;
  const Index window_;  // the most tokens whose input products are held at once
  Index window_begin_ = 0, window_end_ = 0;
  bool in_step_ = false;  // whether this step makes its own input product
  Scratch<float> products_;
};

// Step the two directions side by side. With few rows a step is one round of jobs, after which the
// caller adds the shares itself.
template <class F>
void step_together(const LstmCall& forward, const LstmCall& backward, int threads) {
  LstmRun<F> runs[] = {{forward, threads}, {backward, threads}};
  const Index groups = runs[0].groups();
  const auto each_group = [&](void (LstmRun<F>::*copy)(Index)) {
    const Index floats = (runs[0].rows_at(0) + runs[1].rows_at(0)) * forward.group_cells / 2;
    parallel_ranges((runs[1].rows_at(0) ? 2 : 1) * groups, floats, threads,
                    [&](Index begin, Index end, int) {
                      for (Index i = begin; i < end; ++i) (runs[i / groups].*copy)(i % groups);
                    });
  };
  each_group(&LstmRun<F>::load_state);
  Index tokens[] = {0, 0};
  for (Index t = 0; runs[0].rows_at(t) || runs[1].rows_at(t); ++t) {
    const Index rows[] = {runs[0].rows_at(t), runs[1].rows_at(t)};
    for (int d = 0; d < 2; ++d) runs[d].prepare(t, tokens[d], threads);
    const Index first = rows[0] ? 0 : 1, sides = rows[0] && rows[1] ? 2 : 1;
    const Split split(sides * groups, rows[rows[0] < rows[1]], threads);
    // Every other step sweeps the weights backwards, starting with those still in the cache.
    parallel_for(split.jobs(), threads, next_sweep_is_backwards(),
                 [&](Index job, Index next, int worker) {
                   const Index d = first + split.part(job) / groups, slice = job % split.slices;
                   const Index begin = rows[d] * slice / split.slices,
                               end = rows[d] * (slice + 1) / split.slices;
                   if (begin < end)
                     runs[d].run_group(split.part(job) % groups, split.part(next) % groups,
                                       tokens[d], begin, end - begin, worker);
                 });
    const Index floats = runs[0].share_floats() / 4;
    parallel_ranges(rows[0] + rows[1], floats, threads, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        const Index d = i >= rows[0], row = i - d * rows[0];
        runs[d].finish_row(tokens[d] + row, row);
      }
    });
    for (int d = 0; d < 2; ++d) tokens[d] += rows[d];
  }
  each_group(&LstmRun<F>::store_state);
}

// A large layer's weights stay in the cache better if one direction finishes first. That is only
// worth it while one direction has jobs enough for all the threads.
template <class F>
void lstm_in(const BothLstms& args, int threads) {
  constexpr Index kCacheWords = 1 << 17;  // half of a core's second-level cache of 1 MB
  const Matrix& weights = args.forward.recurrent;
  const bool is_large = words_of(weights) > threads * kCacheWords;
  if (!is_large || args.forward.c.shape[1] < 2 * threads * args.forward.group_cells)
    return step_together<F>(args.forward, args.backward, threads);
  LstmCall idle = args.forward;
  idle.sizes.shape[0] = 0;
  step_together<F>(args.forward, idle, threads);
  if (args.backward.sizes.shape[0]) step_together<F>(args.backward, idle, threads);
}

inline void lstm(const BothLstms& args, int threads) {
  with_format(args.forward.recurrent.precision,
              [&](auto format) { lstm_in<decltype(format)>(args, threads); });
}

}  // namespace
}  // namespace flash_elmo

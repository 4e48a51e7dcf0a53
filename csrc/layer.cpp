// A whole layer of a torch.nn.LSTM, from the linear and LSTM kernels. This is not left to Python,
// where the launches would take longer than a short call's arithmetic.
#include <limits>
#include <vector>

#include "checks.h"
#include "copies.h"
#include "launcher.h"
#include "runtime.h"

namespace flash_elmo {
namespace {

using Indices = std::vector<Index>;

Array<const Index, 1> view(const Indices& all) {
  return {all.data(), {static_cast<Index>(all.size())}};
}

// Some steps of some rows.
struct Window {
  Indices sizes;
  Indices slots;      // each row's place in the state, twice over
  Indices places[2];  // of the tokens that each direction reads, in the order that it reads them
};

// Few enough rows that their states stay in the cache, and few enough tokens that their input
// products do too.
template <class Run>
void each_window(const Layer& a, Run run) {
  const Index steps = a.sizes.shape[0], rows = a.sizes.data[0], *sizes = a.sizes.data;
  Indices starts(steps + 1), lengths(rows);
  for (Index t = 0; t < steps; ++t) {
    starts[t + 1] = starts[t] + sizes[t];
    std::fill_n(lengths.begin(), sizes[t], t + 1);
  }
  for (Index groups = ceil_div(rows, a.max_rows), group = 0; group < groups; ++group) {
    const Index first = rows * group / groups, end = rows * (group + 1) / groups;
    for (Index t = 0; t < lengths[first];) {
      Window window;
      for (Index tokens = 0; t < lengths[first]; ++t) {
        const Index count = lesser(sizes[t], end) - first;
        if ((tokens += count) > a.max_tokens) break;
        window.sizes.push_back(count);
        for (Index row = first; row < first + count; ++row) {
          window.places[0].push_back(starts[t] + row);
          window.places[1].push_back(starts[lengths[row] - 1 - t] + row);
        }
      }
      for (Index i = 0; i < 2 * window.sizes[0]; ++i)
        window.slots.push_back(first + i % window.sizes[0]);
      run(window);
    }
  }
}

}  // namespace

void Launcher::run_layer(const Layer& a, const Launcher& for_inputs) const {
  constexpr double kNoClip = std::numeric_limits<double>::infinity();
  const Index ways = a.h.shape[0], rows = a.h.shape[1], width = a.h.shape[2], cells = a.c.shape[2];
  const Index depth = a.x.shape[1], most = lesser(a.x.shape[0], a.max_tokens);
  // Rows a power of two apart would all fall in the same cache sets.
  const Index gates_width = ceil_div(cells, kColumns) * kBlockColumns + kColumns;
  Scratch<float> inputs(most * depth), gates(ways * most * gates_width), outs(ways * most * width);
  Indices in_order(most);
  for (Index i = 0; i < most; ++i) in_order[i] = i;
  each_window(a, [&](Window& window) {
    const Index tokens = static_cast<Index>(window.places[0].size());
    const Array<const Index, 1> index{in_order.data(), {tokens}};
    Lstm both[2];
    for (Index d = 0; d < ways; ++d) {
      const Layer::Direction& own = d ? a.backward : a.forward;
      float* products = gates.at(d * most * gates_width);
      copy_rows({inputs.at(0), {tokens, depth}}, index, a.x, view(window.places[d]), threads_);
      for_inputs.linear(
          {{inputs.at(0), {tokens, depth}}, own.input, index, {products, {most, gates_width}}});
      both[d] = {{products, {most, gates_width}},
                 index,
                 view(window.sizes),
                 {},
                 own.recurrent,
                 own.projection,
                 a.group_cells,
                 kNoClip,
                 kNoClip,
                 {window.slots.data(), {2, window.sizes[0]}},
                 {a.h.data + d * rows * width, {rows, width}},
                 {a.c.data + d * rows * cells, {rows, cells}},
                 {outs.at(d * most * width), {tokens, width}},
                 {}};
    }
    if (ways == 1) {
      Lstm& idle = both[1] = both[0];
      idle.index.shape[0] = idle.sizes.shape[0] = idle.rows.shape[1] = idle.out.shape[0] = 0;
    }
    lstm({both[0], both[1]});
    for (Index d = 0; d < ways; ++d) {
      for (Index& place : window.places[d]) place = place * ways + d;
      copy_rows({a.out.data, {a.x.shape[0] * ways, width}}, view(window.places[d]),
                {both[d].out.data, {tokens, width}}, index, threads_);
    }
  });
}

}  // namespace flash_elmo

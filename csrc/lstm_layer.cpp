#include "layers.h"

namespace flash_elmo {
namespace {

enum Role { kInput, kRecurrent, kProjection, kRoles };

// Of a torch.nn.LSTM's batch, which are stepped together. Their states then stay in the cache.
constexpr Index kMostRows = 96;

// For the threads to share. With a projection, few enough groups that adding them up is cheap.
// The groups decide the order of the projection's sums, and so its bits.
Index group_cells_for(Index cells, bool projects) {
  const Index most_groups = projects ? 16 : 32, least = lesser(cells, projects ? 128 : 32);
  return round_up(std::max(ceil_div(cells, most_groups), least), kColumns);
}

LstmLayer::Sizes sizes_of(Precision precision, Precision input_precision,
                          const std::vector<LstmLayer::Cell<const float>>& cells) {
  require(!cells.empty(), "lstm: there must be one direction or two");
  const Index depth = cells[0].input.rows, count = cells[0].projection.rows;
  const Index projected = cells[0].projection.columns;
  const auto is = [](Strided<const float> x, Index rows, Index columns) {
    return x.rows == rows && x.columns == columns;
  };
  std::vector<double> clips;
  for (const auto& cell : cells) {
    require(is(cell.input, depth, 4 * count) && is(cell.bias, 1, 4 * count) &&
                is(cell.recurrent, projected ? projected : count, 4 * count) &&
                is(cell.projection, count, projected),
            "lstm: a weight has the wrong shape");
    clips.insert(clips.end(), {cell.cell_clip, cell.proj_clip});
  }
  return {precision, input_precision, depth, count, projected, clips};
}

template <class T>
Parts<T> by_gate(Strided<T> weight, Strided<T> bias) {
  Parts<T> gates;
  for (Index size = weight.columns / 4, at = 0; at < weight.columns; at += size)
    gates.push_back({weight.some_columns(at, size), bias.some_columns(at, size)});
  return gates;
}

// The steps of some of the rows of a PackedSequence.
struct SomeRows {
  std::vector<Index> sizes;
  std::vector<Index> index[2];   // of the tokens that each direction reads, in its step order
  std::vector<Index> places[2];  // of their outputs, in which the directions alternate

  SomeRows(Array<const Index, 1> all, Index first, Index end, Index directions) {
    std::vector<Index> starts{0}, lengths(end - first);
    for (Index t = 0; t < all.shape[0] && all.data[t] > first; ++t) {
      starts.push_back(starts[t] + all.data[t]);
      sizes.push_back(lesser(all.data[t], end) - first);
      std::fill_n(lengths.begin(), sizes[t], t + 1);
    }
    for (Index d = 0; d < directions; ++d)
      for (Index t = 0; t < lengths[0]; ++t)
        for (Index row = 0; row < sizes[t]; ++row) {
          index[d].push_back(starts[d ? lengths[row] - 1 - t : t] + first + row);
          places[d].push_back(index[d].back() * directions + d);
        }
  }
};

}  // namespace

// For each direction, the buffer holds the input weights with the bias, the recurrent weights, and
// a matrix for each group's share of the projection.
LstmLayer::LstmLayer(const Sizes& sizes, const std::optional<Buffer>& given) : sizes_(sizes) {
  require(sizes.clips.size() == 2 || sizes.clips.size() == 4,
          "lstm: there must be one direction or two, each with two clips");
  require_size(sizes.cells);
  require_size(width());
  group_cells_ = group_cells_for(sizes.cells, sizes.projected);
  for (Index d = 0; d < directions(); ++d) {
    add_matrix(sizes.input_precision, sizes.depth, ceil_div(sizes.cells, kColumns));
    add_matrix(sizes.precision, width(), ceil_div(sizes.cells, kColumns));
    add_matrix(sizes.precision, group_cells_, ceil_div(sizes.projected, kBlockColumns),
               sizes.projected ? ceil_div(sizes.cells, group_cells_) : 0);
  }
  hold(given);
}

LstmLayer::LstmLayer(const Launcher& launcher, Precision precision, Precision input_precision,
                     const std::vector<Cell<const float>>& cells)
    : LstmLayer(sizes_of(precision, input_precision, cells), std::nullopt) {
  launcher.launch([&](const Target&, int threads) {
    for (Index d = 0; d < directions(); ++d) {
      const Matrix* own = &matrices_[d * kRoles];
      pack(by_gate(cells[d].input, cells[d].bias), own[kInput], threads);
      pack(by_gate(cells[d].recurrent, {}), own[kRecurrent], threads);
      for (Index at = 0; sizes_.projected && at < sizes_.cells; at += group_cells_) {
        const Index count = lesser(group_cells_, sizes_.cells - at);
        pack({{cells[d].projection.some_rows(at, count), {}}},
             matrix_after(own[kProjection], at / group_cells_), threads);
      }
    }
  });
}

std::vector<Linear> LstmLayer::inputs() const {
  std::vector<Linear> layers;
  for (Index d = 0; d < directions(); ++d) {
    const Matrix& input = matrices_[d * kRoles + kInput];
    const Buffer part{{buffer().memory, input.data}, words_of(input) * Index{sizeof(Word)}};
    Linear layer({input.precision, sizes_.depth, input.blocks * kBlockColumns}, part);
    layer.padding_ = gates_width(input) - layer.width();
    layers.push_back(layer);
  }
  return layers;
}

void LstmLayer::require_state(Array<float, 3> h, Array<float, 3> c) const {
  require(shaped(h, directions(), h.shape[1], width()) &&
              shaped(c, directions(), h.shape[1], sizes_.cells),
          "lstm: the state has the wrong shape");
}

// A direction's weights and state, with no steps yet. One that the layer lacks never gets any.
LstmCall LstmLayer::idle_call(Index direction, Array<float, 3> h, Array<float, 3> c) const {
  const Index d = direction % directions(), rows = h.shape[1];
  LstmCall call{};
  call.input = matrices_[d * kRoles + kInput];
  call.recurrent = matrices_[d * kRoles + kRecurrent];
  call.projection = matrices_[d * kRoles + kProjection];
  call.group_cells = group_cells_;
  call.cell_clip = static_cast<float>(sizes_.clips[2 * d]);
  call.proj_clip = static_cast<float>(sizes_.clips[2 * d + 1]);
  call.h = {h.data + d * rows * width(), {rows, width()}};
  call.c = {c.data + d * rows * sizes_.cells, {rows, sizes_.cells}};
  return call;
}

void LstmLayer::run_steps(const Launcher& launcher,
                          const std::vector<Array<const float, 2>>& tables, bool hold_inputs,
                          const std::vector<Steps>& steps, const Results& a) const {
  const Index slots = a.h.shape[1], room = a.out.shape[1], blocks = matrices_[kInput].blocks;
  require(static_cast<Index>(steps.size()) == directions() && tables.size() == steps.size(),
          "lstm: each direction needs its inputs and its steps");
  require_state(a.h, a.c);
  require(shaped(a.out, directions(), room, width()) &&
              (!a.residual.data || shaped(a.residual, directions(), room, width())),
          "lstm: the output or the residual has the wrong shape");
  require(!a.saved.data || (a.saved.shape[0] >= directions() && a.saved.shape[1] == blocks &&
                            a.saved.shape[2] == room && a.saved.shape[3] == kSavedColumns),
          "lstm: what is saved has the wrong shape");
  LstmCall calls[] = {idle_call(0, a.h, a.c), idle_call(1, a.h, a.c)};
  for (Index d = 0; d < directions(); ++d) {
    const Steps& own = steps[d];
    const Index rows = own.sizes.shape[0] ? own.sizes.data[0] : 0, tokens = own.index.shape[0];
    require(require_steps(own.sizes, lesser(slots, room)) == tokens && tokens <= room,
            "lstm: the steps do not add up to the tokens");
    require(hold_inputs ? tables[d].shape[1] == sizes_.depth
                        : tables[d].shape[1] >= blocks * kBlockColumns,
            "lstm: the inputs have the wrong width");
    require(all_below(own.index.data, tokens, tables[d].shape[0]),
            "lstm: an index is out of range");
    LstmCall& call = calls[d];
    call.sizes = own.sizes;
    call.table = tables[d];
    call.holds_inputs = hold_inputs;
    call.relative_tanh = a.relative_tanh;
    call.index = own.index.data;
    call.out = a.out.data + d * room * width();
    if (own.slots.data) {
      require(shaped(own.slots, 2, rows) && all_below(own.slots.data, 2 * rows, slots),
              "lstm: each row needs two rows of the state");
      call.sources = own.slots.data;
      call.targets = own.slots.data + rows;
    }
    if (a.residual.data) call.residual = a.residual.data + d * room * width();
    if (a.saved.data)
      call.saved = {a.saved.data + d * blocks * room * kSavedColumns,
                    {blocks, room, kSavedColumns}};
  }
  launcher.launch(
      [&](const Target& target, int threads) { target.lstm({calls[0], calls[1]}, threads); });
}

void LstmLayer::run(const Launcher& launcher, const std::vector<Array<const float, 2>>& gates,
                    const std::vector<Steps>& steps, const Results& results) const {
  run_steps(launcher, gates, false, steps, results);
}

void LstmLayer::run_from_inputs(const Launcher& launcher, Array<const float, 3> x,
                                const std::vector<Steps>& steps, const Results& results) const {
  require(x.shape[0] == directions(), "lstm: each direction needs its inputs");
  std::vector<Array<const float, 2>> tables;
  for (Index d = 0; d < directions(); ++d)
    tables.push_back({x.data + d * x.shape[1] * x.shape[2], {x.shape[1], x.shape[2]}});
  run_steps(launcher, tables, true, steps, results);
}

void LstmLayer::run_sequences(const Launcher& launcher, Array<const float, 2> x,
                              Array<const Index, 1> sizes, Array<float, 3> h, Array<float, 3> c,
                              Array<float, 2> out) const {
  require_state(h, c);
  const Index tokens = require_steps(sizes, h.shape[1]), rows = tokens ? sizes.data[0] : 0;
  require(shaped(x, tokens, sizes_.depth) && shaped(out, tokens, directions() * width()),
          "lstm: the input or the output has the wrong shape");
  launcher.launch([&](const Target& target, int threads) {
    for (Index batches = ceil_div(rows, kMostRows), batch = 0; batch < batches; ++batch) {
      const Index first = rows * batch / batches;
      const SomeRows some(sizes, first, rows * (batch + 1) / batches, directions());
      LstmCall calls[] = {idle_call(0, h, c), idle_call(1, h, c)};
      for (Index d = 0; d < directions(); ++d) {
        LstmCall& call = calls[d];
        call.sizes = {some.sizes.data(), {static_cast<Index>(some.sizes.size())}};
        call.table = x;
        call.holds_inputs = call.relative_tanh = true;
        call.index = some.index[d].data();
        call.h.data += first * width();
        call.c.data += first * sizes_.cells;
        call.out = out.data;
        call.places = some.places[d].data();
      }
      target.lstm({calls[0], calls[1]}, threads);
    }
  });
}

}  // namespace flash_elmo

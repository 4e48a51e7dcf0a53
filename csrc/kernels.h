// The kernels' arguments, and the table of kernels that each target fills in.
// A forward kernel writes to `kept` what its backward kernel needs, unless `kept` is empty.
#pragma once

#include "array.h"

namespace flash_elmo {

// One filter width. It writes `count` columns of `out`, starting at `first`.
struct CharConv {
  Array<const std::int32_t, 2> ids;  // (words, characters)
  Array<const float, 2> embedding;   // (alphabet, size)
  Matrix filter;                     // span * size by count, always float32
  Index span, first, count;
  bool use_tanh;
  Array<float, 2> out;   // (words, channels)
  Array<float, 2> kept;  // (words, channels): the window with the strongest response
};

// The gradients of one filter width, whose columns of `out`, `kept` and `grad` start at `first`.
constexpr int kShareFilters = 32;
struct CharConvBackward {
  Array<const std::int32_t, 2> ids;
  Array<const float, 2> embedding;
  Array<const float, 3> filter;  // (count, span, size)
  Index first;
  bool use_tanh;
  Array<const float, 2> out, kept, grad;
  Array<float, 3> grad_filter;
  Array<float, 1> grad_bias;
  Array<float, 3> grad_embedding;  // (shares, alphabet, size), one for each kShareFilters
};

struct Highway {
  Array<const float, 2> x;  // (words, channels)
  Matrix weights;           // a block is 32 transform columns, then their 32 carry columns
  Array<float, 2> out;      // (words, channels)
  Array<float, 2> kept;     // (words, 2 * channels): the transform, then the carry gate
};

struct HighwayBackward {
  Array<const float, 2> x, kept, grad;
  Array<float, 2> grad_sums;  // of the two products, laid out like `kept`
  Array<float, 2> grad_x;     // only what the carry gate lets through
};

// Row i of the product goes to row rows[i] of `out`.
struct Linear {
  Array<const float, 2> x;
  Matrix weights;
  Array<const Index, 1> rows;
  Array<float, 2> out;
};

// One direction of one layer. Tokens are in step order: step t has sizes[t] rows, longest first.
struct Lstm {
  Array<const float, 2> gates;     // input products, with columns ordered like `recurrent`
  Array<const Index, 1> index;     // (tokens): each token's row of `gates`
  Array<const Index, 1> sizes;     // (steps)
  Array<const float, 2> residual;  // (tokens, width), or no rows for none
  Matrix recurrent;                // a block is the gates i, f, g, o of 16 cells
  Matrix projection;               // one matrix for each group of cells, end to end, or no blocks
  Index group_cells;
  double cell_clip, proj_clip;
  Array<const Index, 2> rows;  // (2, sizes[0]): where each row's state is read, and where written
  Array<float, 2> h, c;  // (any, width) and (any, cells). Every row is read before any is written
  Array<float, 2> out;   // (tokens, width)
  Array<float, 3> kept;  // (blocks, tokens, kKeptColumns)
};

// The two have the same sizes of weights, but need not take the same steps, or any.
struct BothLstms {
  Lstm forward, backward;
};

// For each block of 16 cells: the exponentials of its four gates, then c before the step.
constexpr int kKeptColumns = kBlockColumns + kColumns;

// The steps of an Lstm without a residual, in reverse. Both matrices are transposed.
struct LstmBackward {
  Array<const float, 3> kept;
  Array<const Index, 1> sizes;
  Array<const float, 2> out, grad;  // (tokens, width)
  Matrix projection;                // width by cells, or no blocks for none
  Matrix recurrent;                 // for each group of cells, its four gates by width
  Index group_cells;
  double cell_clip, proj_clip;
  Array<float, 2> grad_h, grad_c;  // of the final state, replaced by those of the first
  Array<float, 2> grad_gates;      // (tokens, 4 * cells), in the order i, f, g, o
  Array<float, 2> grad_projected;  // (tokens, width), before the clip
  Array<float, 2> unprojected;     // (tokens, cells): what the projection multiplied, if any
};

struct Kernels {
  void (*char_conv)(const CharConv&, int threads);
  void (*highway)(const Highway&, int threads);
  void (*linear)(const Linear&, int threads);
  void (*lstm)(const BothLstms&, int threads);
  // The backward kernels are float32 at every precision.
  void (*char_conv_backward)(const CharConvBackward&, int threads);
  void (*highway_backward)(const HighwayBackward&, int threads);
  void (*lstm_backward)(const LstmBackward&, int threads);
  // Loops that measure the machine's limits. Each returns the work that it did.
  double (*multiply_adds)(Index rounds, int threads);
  double (*read_bytes)(Array<const float, 1> memory, int streams, int threads);
};

struct Target {
  const char* name;
  Kernels by_precision[3];
};

}  // namespace flash_elmo

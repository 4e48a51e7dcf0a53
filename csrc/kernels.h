// The kernels' arguments, and the table of kernels that each target fills in.
// A forward kernel writes to `saved` what its backward kernel needs, unless `saved` is empty.
#pragma once

#include "layout.h"

namespace flash_elmo {

// One filter width. It writes `count` columns of `out`, starting at `first`.
struct CharConvCall {
  Array<const std::int32_t, 2> ids;  // (words, characters)
  Array<const float, 2> embedding;   // (alphabet, size)
  Matrix filter;                     // span * size by count, always float32
  Index span, first, count;
  bool use_tanh;
  Array<float, 2> out;    // (words, channels)
  Array<float, 2> saved;  // (words, channels): the window with the strongest response
};

// The gradients of one filter width, whose columns of `out`, `saved` and `grad` start at `first`.
struct CharConvBackwardCall {
  Array<const std::int32_t, 2> ids;
  Array<const float, 2> embedding;
  Array<const float, 3> filter;  // (count, span, size)
  Index first;
  bool use_tanh;
  Array<const float, 2> out, saved, grad;
  Array<float, 3> grad_filter;
  Array<float, 1> grad_bias;
  Array<float, 2> grad_embedding;  // which is added to
};

struct HighwayCall {
  Array<const float, 2> x;  // (words, channels)
  Matrix weights;           // a block is 32 transform columns, then their 32 carry columns
  Array<float, 2> out;      // (words, channels)
  Array<float, 2> saved;    // (words, 2 * channels): the transform, then the carry gate
};

struct HighwayBackwardCall {
  Array<const float, 2> x, saved, grad;
  Array<float, 2> grad_sums;  // of the two products, laid out like `saved`
  Array<float, 2> grad_x;     // only what the carry gate lets through
};

// out[to[i]] = x[from[i]] * weights, for `count` rows. Either list may be null, as for row_at.
struct LinearCall {
  Array<const float, 2> x;
  Matrix weights;
  Index count;
  const Index *from, *to;
  Array<float, 2> out;
};

// out[i] = log_softmax(x[i] * weights)[targets[i]], over the first `width` columns.
struct LogSoftmaxCall {
  Array<const float, 2> x;
  Matrix weights;
  Index width;
  const Index* targets;
  float* out;
};

// One direction of one layer. Tokens are in step order: step t has sizes[t] rows, longest first.
// Each list of rows may be null, as for row_at.
struct LstmCall {
  Matrix input, recurrent;  // a block is the gates i, f, g, o of 16 cells
  Matrix projection;        // the first group's, which the others' follow, or no blocks for none
  Index group_cells;
  float cell_clip, proj_clip;
  bool relative_tanh;  // as torch's is. ELMo's stored vectors have the bits of the other one

  Array<const Index, 1> sizes;
  Array<const float, 2> table;  // the tokens' inputs, or else their products with `input`
  bool holds_inputs;
  const Index* index;  // each token's row of `table`
  // (any, width) and (any, cells). Each row's state is read from its source, and written to its
  // target. All are read before any is written.
  Array<float, 2> h, c;
  const Index *sources, *targets;
  float* out;             // (any, width)
  const float* residual;  // like `out`, or null
  const Index* places;    // each token's row of those two
  Array<float, 3> saved;  // (blocks, tokens, kSavedColumns)
};

// The two have the same sizes of weights, but need not take the same steps, or any.
struct BothLstms {
  LstmCall forward, backward;
};

// For each block of 16 cells: the exponentials of its four gates, with g as RelativeTanh starts it,
// and then c before the step.
constexpr int kSavedColumns = kBlockColumns + kColumns;

// The steps of an LSTM without a residual, in reverse. Both matrices are transposed.
struct LstmBackwardCall {
  Array<const float, 3> saved;
  Array<const Index, 1> sizes;
  Array<const float, 2> out, grad;  // (tokens, width)
  Matrix projection;                // width by cells, or no blocks for none
  Matrix recurrent;                 // for each group of cells, its four gates by width
  Index group_cells;
  float cell_clip, proj_clip;
  Array<float, 2> grad_h, grad_c;  // of the final state, replaced by those of the first
  Array<float, 2> grad_gates;      // (tokens, 4 * cells), in the order i, f, g, o
  Array<float, 2> grad_projected;  // (tokens, width), before the clip
  Array<float, 2> unprojected;     // (tokens, cells): what the projection multiplied, if any
};

struct Target {
  const char* name;
  void (*char_conv)(const CharConvCall&, int threads);
  void (*highway)(const HighwayCall&, int threads);
  void (*linear)(const LinearCall&, int threads);
  void (*log_softmax)(const LogSoftmaxCall&, int threads);
  void (*lstm)(const BothLstms&, int threads);
  // The backward kernels are float32 at every precision.
  void (*char_conv_backward)(const CharConvBackwardCall&, int threads);
  void (*highway_backward)(const HighwayBackwardCall&, int threads);
  void (*lstm_backward)(const LstmBackwardCall&, int threads);
};

}  // namespace flash_elmo

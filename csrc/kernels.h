// The kernels' arguments, and the table of kernels that each target fills in.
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
  Array<float, 2> out;  // (words, channels)
};

struct Highway {
  Array<const float, 2> x;  // (words, channels)
  Matrix weights;           // a block is 32 transform columns, then their 32 carry columns
  Array<float, 2> out;      // (words, channels)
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
  Matrix projection;               // one matrix for each group of cells, end to end
  Index group_cells;
  double cell_clip, proj_clip;
  Array<float, 2> h, c;  // (rows, width) and (rows, cells), updated in place
  Array<float, 2> out;   // (tokens, width)
};

struct Kernels {
  void (*char_conv)(const CharConv&, int threads);
  void (*highway)(const Highway&, int threads);
  void (*linear)(const Linear&, int threads);
  void (*lstm)(const Lstm&, int threads);
  // Loops that measure the machine's limits. Each returns the work that it did.
  double (*multiply_adds)(Index rounds, int threads);
  double (*read_bytes)(Array<const float, 1> memory, int streams, int threads);
};

struct Target {
  const char* name;
  Kernels by_precision[3];
};

}  // namespace flash_elmo

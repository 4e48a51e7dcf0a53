// From plain matrices to the layout of layout.h. It is compiled once, for the baseline
// instruction set, and adds in one order, so the bytes depend on the weights alone.
#pragma once

#include <vector>

#include "layout.h"

namespace flash_elmo {

// A matrix that the caller owns, with any steps between its elements. A vector has one row.
template <class T>
struct Strided {
  T* data;
  Index rows, columns, row_step, column_step;

  Strided some_rows(Index first, Index count) const {
    return {data + first * row_step, count, columns, row_step, column_step};
  }
  Strided some_columns(Index first, Index count) const {
    return {data + first * column_step, rows, count, row_step, column_step};
  }
  Strided transposed() const { return {data, columns, rows, column_step, row_step}; }
};

template <class T>
struct Affine {
  Strided<T> weight, bias;  // a bias without data is zero
};

// A packed matrix is made of one, two or four of one shape. Each block has a piece of each.
template <class T>
using Parts = std::vector<Affine<T>>;

// Write every word of `to`. Rows that the parts lack are zero.
void pack(const Parts<const float>& parts, const Matrix& to, int threads);

// Write `count` rows of a float32 matrix that has no bias, starting at the row `first`.
void pack_rows(Strided<const float> rows, Index first, Index count, const Matrix& to);

}  // namespace flash_elmo

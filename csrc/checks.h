// For checking the arguments that come from Python.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "array.h"

namespace flash_elmo {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
bool all_below(const T* values, Index count, Index limit) {
  return std::all_of(values, values + count, [&](T value) { return value >= 0 && value < limit; });
}

// Step t has sizes[t] rows. Returns the number of tokens.
inline Index require_steps(Array<const Index, 1> sizes, Index rows) {
  Index tokens = 0;
  for (Index t = 0; t < sizes.shape[0]; ++t) {
    require(sizes.data[t] > 0 && sizes.data[t] <= rows,
            "lstm: a step has no rows, or more than the state or the step before");
    tokens += rows = sizes.data[t];
  }
  return tokens;
}

template <class T>
bool shaped(const Array<T, 2>& array, Index rows, Index columns) {
  return array.shape[0] == rows && array.shape[1] == columns;
}

template <class T>
bool shaped(const Array<T, 3>& array, Index count, Index rows, Index columns) {
  return array.shape[0] == count && array.shape[1] == rows && array.shape[2] == columns;
}

}  // namespace flash_elmo

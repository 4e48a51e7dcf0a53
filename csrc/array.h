// The plain data that passes between the bindings and the kernels.
#pragma once

#include <cstdint>

namespace flash_elmo {

using Index = std::int64_t;

// A C-contiguous array that the caller owns. It has no methods: see targets/target.h.
template <class T, int Dims>
struct Array {
  T* data;
  Index shape[Dims];
};

using Word = std::int32_t;

// A list of rows. Null stands for 0, 1, 2 and so on.
static constexpr Index row_at(const Index* rows, Index i) { return rows ? rows[i] : i; }

static constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
static constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
static constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }

}  // namespace flash_elmo

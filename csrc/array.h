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

enum class Precision { kFp32, kBf16, kInt8 };

// A packed weight matrix, shaped (block, panel, line, column), as backends/cpu/panels.py writes it.
// A line is 16 columns of 32-bit words, which is one cache line. A word holds one, two or four
// successive weights of its column. A panel starts with its header lines: the bias, and for int8
// also the scale and the sum of the weights.
//
// An int8 matrix is rotated in runs of kRotated inputs, and padded to a whole number of those. It
// has one more block, which starts with the factor for each input. formats.h explains both.
using Word = std::int32_t;
using Matrix = Array<const Word, 4>;
constexpr int kColumns = 16;
constexpr int kPanels = 4;
constexpr int kBlockColumns = kPanels * kColumns;
constexpr int kRotated = 64;

static constexpr int weights_per_word(Precision precision) {
  return precision == Precision::kInt8 ? 4 : precision == Precision::kBf16 ? 2 : 1;
}
static constexpr int header_lines(Precision precision) {
  return precision == Precision::kInt8 ? 3 : 1;
}
static constexpr int extra_blocks(Precision precision) { return precision == Precision::kInt8; }
static constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
static constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
static constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }

}  // namespace flash_elmo

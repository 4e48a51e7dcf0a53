// How a weight matrix is packed. Packed files hold these bytes, which are alike on every target.
#pragma once

#include "array.h"

namespace flash_elmo {

// Raise this when the same weights would be packed into other bytes, here or by a layer.
constexpr int kLayoutVersion = 1;
constexpr int kAlignment = 64;

enum class Precision { kFp32, kBf16, kInt8, kInt16 };

constexpr int kColumns = 16;
constexpr int kPanels = 4;
constexpr int kBlockColumns = kPanels * kColumns;
constexpr int kRotated = 64;

// The words are shaped (block, panel, line, column). A line is 16 columns of 32-bit words, which is
// one cache line. A word holds one, two or four successive weights of its column. A panel starts
// with its header lines: the bias, then for integers the scale, then for int8 the sum of the
// weights.
//
// An integer matrix's blocks are followed by a factor for each input. An int8 one is also rotated
// in runs of kRotated inputs, and padded to a whole number of those. formats.h explains both. All
// padding is zero.
struct Matrix {
  const Word* data;
  Precision precision;
  Index blocks, lines, factors;
};

static constexpr int weights_per_word(Precision precision) {
  return precision == Precision::kInt8 ? 4 : precision == Precision::kFp32 ? 1 : 2;
}
static constexpr int header_lines(Precision precision) {
  return precision == Precision::kInt8 ? 3 : precision == Precision::kInt16 ? 2 : 1;
}
static constexpr bool is_integer(Precision precision) { return header_lines(precision) > 1; }

// A matrix of that size, which has no memory yet.
static constexpr Matrix matrix_for(Precision precision, Index depth, Index blocks) {
  const Index factors = is_integer(precision) ? round_up(depth, kRotated) : 0;
  const Index lines =
      ceil_div(precision == Precision::kInt8 ? factors : depth, weights_per_word(precision));
  return {nullptr, precision, blocks, header_lines(precision) + lines, factors};
}
static constexpr Index words_of(const Matrix& matrix) {
  return matrix.blocks * matrix.lines * kBlockColumns + matrix.factors;
}
static constexpr const Word* factors_of(const Matrix& matrix) {
  return matrix.data + matrix.blocks * matrix.lines * kBlockColumns;
}
// Of several matrices of one size, end to end.
static constexpr Matrix matrix_after(Matrix first, Index count) {
  first.data += count * words_of(first);
  return first;
}

// Of a table of an LSTM's input products. Rows a power of two apart would share their cache sets.
static constexpr Index gates_width(const Matrix& input) {
  return input.blocks * kBlockColumns + kColumns;
}

// An integer product has at most this many terms. In int8, as many times 255 * 127 fit in 32 bits.
constexpr Index kMostTerms = 1 << 16;

// In int16, each row and column is scaled to at most this Euclidean norm. Rounding adds at most
// half the root of kMostTerms, which is 128, and the norm's own error at most 12. By Cauchy and
// Schwarz, no sum of any of their products then passes 46,340 squared, which fits in 32 bits.
constexpr float kInt16Norm = 46200, kInt16Peak = 32767;

// Adding this to a small float rounds it to a whole number, which lands in the low bits.
constexpr float kRounder = 12582912.0f;  // 1.5 * 2^23

}  // namespace flash_elmo

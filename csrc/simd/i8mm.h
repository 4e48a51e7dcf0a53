// The integer products on Arm's 8-bit matrix instructions, for gemm.h.
//
// One instruction multiplies 8 bytes of each of two rows by 8 bytes of each of two columns. The
// weights keep the layout that every target shares, and are shuffled into that form as they are
// loaded. The rows are shuffled once for a whole block. The sums are exact, and so are the same as
// on any other target.
#pragma once

#include "../formats.h"

namespace flash_elmo {
namespace {

using Bytes = int8x16_t;

constexpr int kTermsAtOnce = 8;
constexpr Index kChunkTerms = 1024;  // a tile's shuffled rows then take 12 KB of the stack

inline Bytes bytes_of(Ints a) { return vreinterpretq_s8_s32(a); }
inline uint8x16_t as_unsigned(Bytes a) { return vreinterpretq_u8_s8(a); }

// Each specialisation has:
//
//   kFewestRows  below which the ordinary tile takes fewer instructions
//   kPairs       of rows in a full tile, whose sums fill 24 of the 32 registers
//   kVectors     of columns in a tile
//   Operand      8 terms of a pair of rows, and pair() makes one
//   Columns      8 terms of 4 columns, and columns() makes them from the lines of weights
//   Sums         of a pair of rows and 4 columns, and add() adds their product to those
//   total        the sums for columns 2 * half and 2 * half + 1: the first row's, then the second's
template <class F>
struct MatrixDot;

template <>
struct MatrixDot<Int8> {
  static constexpr int kFewestRows = 4, kPairs = 6, kVectors = 2;
  using Operand = Bytes;
  struct Columns {
    Bytes halves[2];
  };
  struct Sums {
    Ints halves[2];
  };

  static Operand pair(const std::int8_t* first, const std::int8_t* second) {
    return vcombine_s8(vld1_s8(first), vld1_s8(second));
  }
  static Columns columns(const Ints* lines) {
    return {{bytes_of(vzip1q_s32(lines[0], lines[1])), bytes_of(vzip2q_s32(lines[0], lines[1]))}};
  }
  static void add(Sums& sums, Operand x, const Columns& w) {
    FLASH_ELMO_UNROLL
    for (int i = 0; i < 2; ++i) sums.halves[i] = vmmlaq_s32(sums.halves[i], x, w.halves[i]);
  }
  static Ints total(const Sums& sums, int half) { return sums.halves[half]; }
};

// A 16-bit number is 256 times its signed high byte, plus its unsigned low byte. So a product is
// four products of bytes. Their sums may wrap, but the total fits in 32 bits and so is right.
template <>
struct MatrixDot<Int16> {
  static constexpr int kFewestRows = 2, kPairs = 3, kVectors = 1;
  struct Operand {
    uint8x16_t low;
    Bytes high;
  };
  struct Columns {
    Operand halves[2];
  };
  struct Sums {
    struct {
      uint32x4_t low_low;
      // The mixed instruction takes its unsigned side first, so `high_low` is transposed.
      Ints low_high, high_low, high_high;
    } halves[2];
  };

  // The terms are in the order in which `columns` leaves the weights: 0 2 1 3 4 6 5 7.
  static Operand pair(const std::int16_t* first, const std::int16_t* second) {
    static constexpr std::uint8_t kLow[] = {0,  4,  2,  6,  8,  12, 10, 14,
                                            16, 20, 18, 22, 24, 28, 26, 30};
    const uint8x16_t low = vld1q_u8(kLow), high = vaddq_u8(low, vdupq_n_u8(1));
    const int8x16x2_t both{
        {vreinterpretq_s8_s16(vld1q_s16(first)), vreinterpretq_s8_s16(vld1q_s16(second))}};
    return {as_unsigned(vqtbl2q_s8(both, low)), vqtbl2q_s8(both, high)};
  }
  static Columns columns(const Ints* lines) {
    Ints low[2], high[2];  // each word has the bytes of four terms of its column
    FLASH_ELMO_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Bytes a = bytes_of(lines[2 * i]), b = bytes_of(lines[2 * i + 1]);
      low[i] = vreinterpretq_s32_s8(vtrn1q_s8(a, b));
      high[i] = vreinterpretq_s32_s8(vtrn2q_s8(a, b));
    }
    const auto lows = MatrixDot<Int8>::columns(low), highs = MatrixDot<Int8>::columns(high);
    return {{{as_unsigned(lows.halves[0]), highs.halves[0]},
             {as_unsigned(lows.halves[1]), highs.halves[1]}}};
  }
  static void add(Sums& sums, Operand x, const Columns& columns) {
    FLASH_ELMO_UNROLL
    for (int i = 0; i < 2; ++i) {
      auto& sum = sums.halves[i];
      const Operand w = columns.halves[i];
      sum.low_low = vmmlaq_u32(sum.low_low, x.low, w.low);
      sum.low_high = vusmmlaq_s32(sum.low_high, x.low, w.high);
      sum.high_low = vusmmlaq_s32(sum.high_low, w.low, x.high);
      sum.high_high = vmmlaq_s32(sum.high_high, x.high, w.high);
    }
  }
  static Ints total(const Sums& sums, int half) {
    const auto& sum = sums.halves[half];
    const auto bits = [](Ints a) { return vreinterpretq_u32_s32(a); };
    const Ints transposed = vzip1q_s32(sum.high_low, vextq_s32(sum.high_low, sum.high_low, 2));
    const uint32x4_t middle = vaddq_u32(bits(sum.low_high), bits(transposed));
    const uint32x4_t upper = vaddq_u32(vshlq_n_u32(bits(sum.high_high), 8), middle);
    return vreinterpretq_s32_u32(vaddq_u32(vshlq_n_u32(upper, 8), sum.low_low));
  }
};

// Up to 2 * kPairs rows on their way through one block of weights, a chunk of terms at a time.
template <class F>
class PairTile {
  using Dot = MatrixDot<F>;
  static constexpr int kWeights = weights_per_word(F::kPrecision);
  static constexpr int kLines = kTermsAtOnce / kWeights, kHeader = header_lines(F::kPrecision);

 public:
  // While it multiplies, it fetches `pace` bytes from `coming` for each line of each panel.
  PairTile(const Word* block, Index lines, const char* coming, Index pace)
      : block_(block), lines_(lines), coming_(coming), pace_(pace) {}

  void multiply(const typename F::Input* x, Index stride, Index rows) {
    const Index pairs = ceil_div(rows, 2), chunk_lines = kChunkTerms / kWeights;
    std::memset(totals_, 0, 2 * pairs * sizeof totals_[0]);
    for (Index line = kHeader; line < lines_; line += chunk_lines) {
      const Index lines = lesser(chunk_lines, lines_ - line), steps = ceil_div(lines, kLines);
      // A row has room for whole steps, and what lies past its end meets weights of zero.
      for (Index pair = 0; pair < pairs; ++pair) {
        const auto* first = x + 2 * pair * stride + (line - kHeader) * kWeights;
        const auto* second = 2 * pair + 1 < rows ? first + stride : first;
        for (Index step = 0, at = 0; step < steps; ++step, at += kTermsAtOnce)
          operands_[step * pairs + pair] = Dot::pair(first + at, second + at);
      }
      for (int column = 0; column < kBlockColumns; column += Dot::kVectors * kLanes)
        add_columns(pairs, column, header_of(column) + line * kColumns, lines);
    }
  }

  void finish(Index row, float scale, float* out) const {
    for (int column = 0; column < kBlockColumns; column += kLanes)
      store(out + column, F::finish(load(totals_[row] + column), header_of(column), scale));
  }

 private:
  const Word* header_of(int column) const {
    return block_ + column / kColumns * lines_ * kColumns + column % kColumns;
  }

  template <int P = Dot::kPairs>
  void add_columns(Index pairs, int column, const Word* line, Index lines) {
    if constexpr (P > 1)
      if (pairs < P) return add_columns<P - 1>(pairs, column, line, lines);
    typename Dot::Sums sums[P][Dot::kVectors] = {};
    const typename Dot::Operand* x = operands_;
    const auto add_step = [&](Index present) FLASH_ELMO_LAMBDA {
      typename Dot::Columns w[Dot::kVectors];
      FLASH_ELMO_UNROLL
      for (int v = 0; v < Dot::kVectors; ++v) {
        Ints words[kLines];
        FLASH_ELMO_UNROLL
        for (int i = 0; i < kLines; ++i)
          words[i] = i < present ? load(line + i * kColumns + v * kLanes) : vdupq_n_s32(0);
        w[v] = Dot::columns(words);
      }
      FLASH_ELMO_UNROLL
      for (int i = 0; i < P * Dot::kVectors; ++i) {
        const int pair = i / Dot::kVectors, v = i % Dot::kVectors;
        Dot::add(sums[pair][v], x[pair], w[v]);
      }
    };
    const char* coming = coming_;
    for (Index steps = lines / kLines; steps; --steps) {
      prefetch(coming);
      add_step(kLines);
      coming += pace_, line += kLines * kColumns, x += P;
    }
    coming_ = coming;
    if (lines % kLines) add_step(lines % kLines);
    FLASH_ELMO_UNROLL
    for (int i = 0; i < P * Dot::kVectors; ++i) {
      const int pair = i / Dot::kVectors, v = i % Dot::kVectors, at = column + v * kLanes;
      const Ints left = Dot::total(sums[pair][v], 0), right = Dot::total(sums[pair][v], 1);
      add_to(totals_[2 * pair] + at, vcombine_s32(vget_low_s32(left), vget_low_s32(right)));
      add_to(totals_[2 * pair + 1] + at, vcombine_s32(vget_high_s32(left), vget_high_s32(right)));
    }
  }

  static void add_to(Word* total, Ints sum) {
    const uint32x4_t both =
        vaddq_u32(vreinterpretq_u32_s32(load(total)), vreinterpretq_u32_s32(sum));
    vst1q_s32(total, vreinterpretq_s32_u32(both));
  }

  const Word* block_;
  Index lines_;
  const char* coming_;
  Index pace_;
  typename Dot::Operand operands_[kChunkTerms / kTermsAtOnce * Dot::kPairs];
  Word totals_[2 * Dot::kPairs][kBlockColumns];
};

}  // namespace
}  // namespace flash_elmo

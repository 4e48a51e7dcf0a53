// The product of some rows with one block of packed weights, which every kernel is built on.
// Each sum adds its terms in one order, whatever the tile, so a row's bits depend on it alone.
#pragma once

#include "formats.h"
#include "runtime.h"

#ifdef FLASH_ELMO_I8MM
#include "simd/i8mm.h"
#endif

namespace flash_elmo {
namespace {

constexpr int kVectors = kColumns / kLanes;  // in one line of a panel

// A tile holds its sums, the shorter of its two sides, and one or two more registers.
constexpr bool fits(int rows, int panels) {
  const int vectors = panels * kVectors;
  return rows * vectors + lesser(rows, vectors) + 2 <= kRegisters;
}
constexpr int panels_for(int rows) { return fits(rows, 4) ? 4 : fits(rows, 2) ? 2 : 1; }
// 6 rows by 4 vectors with AVX-512 and NEON, and 6 by 2 with AVX2.
constexpr int kTileRows = fits(6, 1) ? 6 : 2;

// Activations in the format F.
template <class F>
struct Rows {
  const typename F::Input* data;
  Index stride;
  const float* scales;
  Rows from(Index row) const { return {data + row * stride, stride, scales + row}; }
};

template <class F>
class RowBuffer {
 public:
  // The extra cache line keeps the rows of a tile out of each other's cache sets.
  RowBuffer(Index rows, Index size)
      : size_(size),
        stride_(round_up(size, kRotated) + 64 / sizeof(typename F::Input)),
        data_(rows * stride_),
        scales_(rows) {}
  void set(Index row, const float* values, const Word* factors = nullptr) {
    *scales_.at(row) = F::convert(values, size_, factors, data_.at(row * stride_));
  }
  Rows<F> from(Index row) const { return {data_.at(row * stride_), stride_, scales_.at(row)}; }

 private:
  Index size_, stride_;
  Scratch<typename F::Input> data_;
  Scratch<float> scales_;
};

struct Block {
  const Word* words;
  Index lines;  // in each panel
};

inline Block block_of(const Matrix& matrix, Index block) {
  return {matrix.data + block * matrix.lines * kBlockColumns, matrix.lines};
}

// What to fetch into the cache while a tile computes.
struct Prefetch {
  const char* weights;
  Index bytes_per_line;                   // of those weights, for each line that is multiplied
  const float* row_addresses[kTileRows];  // what the caller will touch next for each row
};

// An AVX2 tile has few multiplies for each line, so the loop's own instructions count, above all
// when another thread shares the core. With more than two lines a turn, GCC runs out of registers.
constexpr int kLinesAtOnce = kLanes == 8 ? 2 : 1;

// A tile of several panels fetches a little before each run of this many lines. A burst of
// prefetches would stall it, and some for every line would double its requests to the next cache.
constexpr int kRunLines = 8;

constexpr Index offset_of(int vector, Index panel) {
  return vector / kVectors * panel + vector % kVectors * kLanes;
}

template <class F, int R, int V>
FLASH_ELMO_INLINE void add_line(typename F::Sum (&sums)[R][V], const typename F::Input* input,
                                Index stride, const Word* line, Index panel) {
  FLASH_ELMO_UNROLL
  for (int part = 0; part < F::kParts; ++part) {
    FLASH_ELMO_UNROLL
    for (int i = 0; i < R * V; ++i) {
      // The shorter side varies fastest, so that it is the one kept in registers.
      const int r = R < V ? i % R : i / V, v = R < V ? i / R : i % V;
      auto sum = F::dot(sums[r][v], F::input(input + r * stride, part),
                        F::weights(line + offset_of(v, panel), part));
      // Left alone, the compiler interleaves the chains and runs out of registers.
      if constexpr (F::kParts > 1) FLASH_ELMO_OPAQUE(FLASH_ELMO_REGISTER, sum);
      sums[r][v] = sum;
    }
    if constexpr (F::kParts > 1) FLASH_ELMO_OPAQUE("r", line);
  }
}

#ifdef FLASH_ELMO_DOT
// Arm's dot product can take its four inputs from any lane of a vector. So in int8, one load of a
// row serves four lines, and nothing is broadcast. An int8 panel has a multiple of 16 lines.
template <class F>
constexpr int kLinesPerLoad = F::kPrecision == Precision::kInt8 ? kLanes : 1;

template <class F, int R, int V, int Line = 0>
FLASH_ELMO_INLINE void add_lines(typename F::Sum (&sums)[R][V], const typename F::Input* input,
                                 Index stride, const Word* line, Index panel) {
  if constexpr (kLinesPerLoad<F> == 1) {
    add_line<F>(sums, input, stride, line, panel);
  } else if constexpr (Line < kLinesPerLoad<F>) {
    FLASH_ELMO_UNROLL
    for (int i = 0; i < R * V; ++i) {
      const int r = i % R, v = i / R;
      const auto weights = F::weights(line + Line * kColumns + offset_of(v, panel), 0);
      sums[r][v] = vdotq_laneq_s32(sums[r][v], weights, vld1q_s8(input + r * stride), Line);
    }
    add_lines<F, R, V, Line + 1>(sums, input, stride, line, panel);
  }
}
#else
template <class F>
constexpr int kLinesPerLoad = 1;
#endif

template <class F, int R, int P, bool Lone>
void multiply_tile(const Rows<F>& x, Block w, const Prefetch& ahead, float* out, Index out_stride) {
  constexpr int V = P * kVectors, kHeader = header_lines(F::kPrecision);
  constexpr int kStep = weights_per_word(F::kPrecision);
  const Index panel = w.lines * kColumns, stride = x.stride;
  typename F::Sum sums[R][V] = {};
  const typename F::Input* input = x.data;
  const Word *line = w.words + kHeader * kColumns, *end = w.words + panel;
  const char* coming = ahead.weights;
  const auto add_next = [&]() FLASH_ELMO_LAMBDA {
#ifdef FLASH_ELMO_DOT
    add_lines<F>(sums, input, stride, line, panel);
#else
    add_line<F>(sums, input, stride, line, panel);
#endif
    input += kLinesPerLoad<F> * kStep, line += kLinesPerLoad<F> * kColumns;
  };
  const auto fetch_weights = [&](Index bytes) FLASH_ELMO_LAMBDA {
    FLASH_ELMO_UNROLL
    for (int p = 0; p < P; ++p) prefetch(coming + p * panel * sizeof(Word));
    coming += bytes;
  };
  const auto fetch_row = [&](int row) FLASH_ELMO_LAMBDA {
    FLASH_ELMO_UNROLL
    for (int p = 0; p < P; ++p) prefetch(ahead.row_addresses[row] + p * kColumns);
  };
  if constexpr (Lone || P == 1) {
    constexpr int kLines = Lone || F::kParts > 1 ? 1 : kLinesAtOnce;
    for (int row = 0; row < R; ++row) fetch_row(row);
    if ((w.lines - kHeader) % kLines) add_next();
    for (const Index pace = kLines * ahead.bytes_per_line; line != end;) {
      if constexpr (!Lone || R > 1) {  // one row's loads run ahead by themselves
        FLASH_ELMO_UNROLL
        for (int i = 0; i < kLinesPerLoad<F>; ++i) fetch_weights(pace);
      }
      add_next();
      if constexpr (kLines > 1) add_next();
    }
  } else {
    const char* due = coming;
    for (int run = 0; line != end; ++run) {
      for (due += kRunLines * ahead.bytes_per_line; coming < due;)
        fetch_weights(kColumns * sizeof(Word));
      if (run < R) fetch_row(run);
      for (const Word* stop = line + lesser(end - line, kRunLines * kColumns); line != stop;)
        add_next();
    }
  }
  FLASH_ELMO_UNROLL
  for (int i = 0; i < R * V; ++i) {
    const int r = i / V, v = i % V;
    store(out + r * out_stride + v * kLanes,
          F::finish(sums[r][v], w.words + offset_of(v, panel), x.scales[r]));
  }
}

// A tile of `rows` rows. A lone tile takes more panels at once, which reads memory faster.
template <class F, bool Lone, int R = kTileRows>
FLASH_ELMO_INLINE void multiply_rows(Index rows, const Rows<F>& x, Block w, const Prefetch& ahead,
                                     float* out, Index out_stride) {
  if (rows == R)
    multiply_tile<F, R, panels_for(Lone ? R : kTileRows), Lone>(x, w, ahead, out, out_stride);
  else if constexpr (R > 1)
    multiply_rows<F, Lone, R - 1>(rows, x, w, ahead, out, out_stride);
}

#ifdef FLASH_ELMO_I8MM
// As multiply_block, on the matrix instructions. The tiles share out the fetching of `next`.
template <class F, class Needs>
void multiply_in_pairs(const Rows<F>& x, Index rows, Block w, Block next, float* out,
                       Index out_stride, Needs needs) {
  const Index pairs = ceil_div(rows, 2), tiles = ceil_div(pairs, MatrixDot<F>::kPairs);
  const Index pace = ceil_div(kColumns * sizeof(Word), tiles);
  const char* coming = reinterpret_cast<const char*>(next.words);
  for (Index tile = 0; tile < tiles; ++tile) {
    const Index begin = 2 * (pairs * tile / tiles);
    const Index end = lesser(2 * (pairs * (tile + 1) / tiles), rows);
    for (Index row = begin; row < end; ++row)
      for (int p = 0; p < kPanels; ++p) prefetch(needs(row) + p * kColumns);
    PairTile<F> sums(w.words, w.lines, coming + tile * kPanels * w.lines * pace, pace);
    sums.multiply(x.from(begin).data, x.stride, end - begin);
    for (Index row = begin; row < end; ++row)
      sums.finish(row - begin, x.scales[row], out + row * out_stride);
  }
}
#endif

// out[rows][64] = x * w + bias. `next` is the block that the caller will multiply after this one.
// needs(row) gives 64 floats that the caller will touch afterwards.
template <class F, class Needs>
void multiply_block(const Rows<F>& x, Index rows, Block w, Block next, float* out, Index out_stride,
                    Needs needs) {
#ifdef FLASH_ELMO_I8MM
  if constexpr (is_integer(F::kPrecision))
    if (rows >= MatrixDot<F>::kFewestRows)
      return multiply_in_pairs(x, rows, w, next, out, out_stride, needs);
#endif
  const Index tiles = ceil_div(rows, kTileRows), panel = w.lines * kColumns;
  const int panels = panels_for(static_cast<int>(lesser(rows, kTileRows)));
  const Index pace = ceil_div(kColumns * sizeof(Word), tiles);
  for (int p = 0; p < kPanels; p += panels) {
    const Block part{w.words + p * panel, w.lines};
    // Several tiles share out the fetching of the next panels, so that none waits for memory.
    // A lone tile fetches its own, further ahead the more rows it has.
    const Word* coming = tiles == 1             ? part.words + rows * 8 * kColumns
                         : p + panels < kPanels ? part.words + panels * panel
                                                : next.words;
    for (Index tile = 0, row = 0; tile < tiles; ++tile) {
      const Index count = rows / tiles + (tile < rows % tiles);
      Prefetch ahead{reinterpret_cast<const char*>(coming) + tile * w.lines * pace, pace, {}};
      float* to = out + row * out_stride + p * kColumns;
      for (Index r = 0; r < count; ++r) ahead.row_addresses[r] = needs(row + r) + p * kColumns;
      if (tiles == 1)
        multiply_rows<F, true>(count, x, part, ahead, to, out_stride);
      else
        multiply_rows<F, false>(count, x.from(row), part, ahead, to, out_stride);
      row += count;
    }
  }
}

template <class F>
void multiply_block(const Rows<F>& x, Index rows, Block w, Block next, float* out,
                    Index out_stride) {
  multiply_block(x, rows, w, next, out, out_stride,
                 [&](Index row) { return out + row * out_stride; });
}

// Work is shared out by weights first, so that each thread reads only its own. If they do not
// divide evenly among the threads, the rows are cut into slices too.
struct Split {
  Index parts, rows, slices;
  Split(Index parts, Index rows, int threads) : parts(parts), rows(rows), slices(1) {
    const auto uneven = [&] { return round_up(jobs(), threads) * 16 > jobs() * 17; };
    while (uneven() && rows / (slices + 1) >= 2 * kTileRows) ++slices;
  }
  Index jobs() const { return parts * slices; }
  Index part(Index job) const { return job / slices; }
  Index first_row(Index job) const { return rows * (job % slices) / slices; }
  Index row_count(Index job) const { return rows * (job % slices + 1) / slices - first_row(job); }
};

}  // namespace
}  // namespace flash_elmo

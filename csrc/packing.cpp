#include "packing.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "runtime.h"

namespace flash_elmo {
namespace {

using Source = Strided<const float>;
using Line = float[kColumns];

// A job reads this many panels' columns side by side, and so whole runs of cache lines.
constexpr Index kJobPanels = 8;
// Of this many rows at a time. Rows a power of two apart share their sets of an 8-way cache.
constexpr Index kRowsAtOnce = 8;

std::uint32_t bits_of(float x) {
  std::uint32_t bits;
  std::memcpy(&bits, &x, sizeof bits);
  return bits;
}

// Some lines of the panel that starts at `column`. What lies outside `from` is zero.
void gather(Source from, Index column, Index begin, Index end, Line* to) {
  const Index count = std::clamp<Index>(from.columns - column, 0, kColumns);
  const Index stop = from.data && count ? std::clamp(from.rows, begin, end) : begin;
  if (count < kColumns || stop < end) std::memset(to + begin, 0, (end - begin) * sizeof(Line));
  if (stop == begin) return;
  const float* first = from.data + column * from.column_step;
  if (count == kColumns && from.column_step == 1) {
    for (Index k = begin; k < stop; ++k)
      std::memcpy(to[k], first + k * from.row_step, sizeof(Line));
    return;
  }
  for (Index i = 0; i < count; ++i)
    for (Index k = begin; k < stop; ++k) to[k][i] = first[k * from.row_step + i * from.column_step];
}

// The first `rows` lines of `count` panels, from the panel `first` on. place(i) is where one goes.
template <class Place>
void gather_panels(Source from, Index first, Index count, Index rows, Place place) {
  if (from.column_step != 1) {  // each column is then read from end to end
    for (Index i = 0; i < count; ++i)
      for (Index k = 0; k < rows; k += kColumns)
        gather(from, (first + i) * kColumns, k, lesser(k + kColumns, rows), place(i));
    return;
  }
  for (Index k = 0; k < rows; k += kRowsAtOnce)
    for (Index i = 0; i < count; ++i)
      gather(from, (first + i) * kColumns, k, lesser(k + kRowsAtOnce, rows), place(i));
}

// Where each part's panels lie in a packed matrix, and which job handles them.
class Panels {
 public:
  Panels(const Matrix& matrix, std::size_t parts)
      : matrix_(matrix), in_block_(kPanels / parts), in_part_(matrix.blocks * in_block_) {}

  Index jobs() const { return kPanels / in_block_ * ceil_div(in_part_, kJobPanels); }
  Line* at(Index part, Index panel) const {
    const Index place = panel / in_block_ * kPanels + part * in_block_ + panel % in_block_;
    return reinterpret_cast<Line*>(const_cast<Word*>(matrix_.data)) + place * matrix_.lines;
  }

  // body(job, part, first panel, panels, worker)
  template <class Body>
  void each_job(int threads, Body body) const {
    const Index parts = kPanels / in_block_, floats = matrix_.lines * kColumns * kJobPanels;
    parallel_ranges(jobs(), floats, threads, [&](Index begin, Index end, int worker) {
      for (Index job = begin; job < end; ++job) {
        const Index first = job / parts * kJobPanels;
        body(job, job % parts, first, lesser(kJobPanels, in_part_ - first), worker);
      }
    });
  }

 private:
  const Matrix& matrix_;
  const Index in_block_, in_part_;
};

// Join the low bits of PerWord successive rows' codes into each word.
template <int PerWord, class Code>
void write_words(const Line* x, Index rows, Line* to, Code code) {
  constexpr int kBits = 32 / PerWord;
  for (Index k = 0; k < rows; k += PerWord) {
    std::uint32_t words[kColumns] = {};
    for (int part = 0; part < PerWord; ++part)
      for (int i = 0; i < kColumns; ++i)
        words[i] |= (code(x[k + part][i], i) & ((1u << kBits) - 1)) << kBits * part;
    std::memcpy(to + k / PerWord, words, sizeof words);
  }
}

void write_bf16(const Line* x, Index rows, Line* panel) {
  write_words<2>(x, rows, panel + 1, [](float value, int) {
    const std::uint32_t bits = bits_of(value);
    return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
  });
}

// These three do the inverse of what formats.h does to the inputs, with a scale for each column.
void divide(Line* x, Index rows, const float* factors) {
  for (Index k = 0; k < rows; ++k) {
    const float inverse = factors[k] ? 1 / factors[k] : 0;
    for (float& value : x[k]) value *= inverse;
  }
}

void write_int16(const Line* x, Index rows, Line* panel) {
  double squares[kColumns] = {};
  Line peaks = {}, inverses;
  for (Index k = 0; k < rows; ++k)
    for (int i = 0; i < kColumns; ++i) {
      squares[i] += double{x[k][i]} * x[k][i];
      peaks[i] = std::max(peaks[i], std::abs(x[k][i]));
    }
  for (int i = 0; i < kColumns; ++i) {
    const auto by_norm = static_cast<float>(std::sqrt(squares[i]) / kInt16Norm);
    panel[1][i] = std::max(std::max(by_norm, peaks[i] / kInt16Peak), 1e-37f);
    inverses[i] = 1 / panel[1][i];
  }
  write_words<2>(x, rows, panel + 2,
                 [&](float value, int i) { return bits_of(value * inverses[i] + kRounder); });
}

void write_int8(Line* x, Index rows, Line* panel) {
  for (Index run = 0; run < rows; run += kRotated)
    for (Index gap = 1; gap < kRotated; gap *= 2)
      for (Index k = run; k < run + kRotated; ++k) {
        if (k & gap) continue;
        Line a, b;
        for (int i = 0; i < kColumns; ++i)
          a[i] = x[k][i] + x[k + gap][i], b[i] = x[k][i] - x[k + gap][i];
        std::memcpy(x[k], a, sizeof a);
        std::memcpy(x[k + gap], b, sizeof b);
      }
  // AVX2 adds the products of two neighbouring weights in 16 bits, so their sum is bounded too.
  Line peaks, inverses;
  std::fill_n(peaks, kColumns, 1e-20f);
  for (Index k = 0; k < rows; k += 2)
    for (int i = 0; i < kColumns; ++i) {
      const float a = x[k][i], b = x[k + 1][i];
      peaks[i] = std::max(std::max(peaks[i], std::abs(a + b)), std::max(std::abs(a), std::abs(b)));
    }
  for (int i = 0; i < kColumns; ++i)
    inverses[i] = 127 / peaks[i], panel[1][i] = peaks[i] / (127 * kRotated);
  Word sums[kColumns] = {};
  write_words<4>(x, rows, panel + 3, [&](float value, int i) {
    const std::uint32_t code = bits_of(value * inverses[i] + kRounder);
    sums[i] += static_cast<std::int8_t>(code);
    return code;
  });
  std::memcpy(panel[2], sums, sizeof sums);
}

// Add each row's squares to `totals`, with every column scaled to a norm of one.
void add_squares(const Line* x, Index rows, float* totals) {
  Line norms = {};
  for (Index k = 0; k < rows; ++k)
    for (int i = 0; i < kColumns; ++i) norms[i] += x[k][i] * x[k][i];
  for (float& norm : norms) norm = 1 / std::max(norm, 1e-30f);
  for (Index k = 0; k < rows; ++k) {
    float sums[4] = {};
    for (int i = 0; i < kColumns; ++i) sums[i % 4] += x[k][i] * x[k][i] * norms[i];
    totals[k] += (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
}

// A fixed random sign for each input, from the SplitMix64 hash of its number.
float sign_of(Index input) {
  std::uint64_t z = (input + 1) * 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z >> 63 ? -1.0f : 1.0f;
}

}  // namespace

void pack(const Parts<const float>& parts, const Matrix& to, int threads) {
  const Panels panels(to, parts.size());
  const Index rows = (to.lines - header_lines(to.precision)) * weights_per_word(to.precision);
  if (to.precision == Precision::kFp32)
    return panels.each_job(threads, [&](Index, Index part, Index first, Index count, int) {
      gather_panels(parts[part].bias, first, count, 1,
                    [&](Index i) { return panels.at(part, first + i); });
      gather_panels(parts[part].weight, first, count, rows,
                    [&](Index i) { return panels.at(part, first + i) + 1; });
    });

  // body(job, part, panel, lines), with each panel's weights in float32, which it may overwrite.
  const Index spaced = rows + 1;  // to keep the panels out of each other's cache sets
  const Scratch<Line> scratch(threads * kJobPanels * spaced);
  const auto each_panel = [&](auto body) {
    panels.each_job(threads, [&](Index job, Index part, Index first, Index count, int worker) {
      const auto place = [&](Index i) { return scratch.at((worker * kJobPanels + i) * spaced); };
      gather_panels(parts[part].weight, first, count, rows, place);
      for (Index i = 0; i < count; ++i) body(job, part, first + i, place(i));
    });
  };

  // An input's factor is the size of its weights. One that is huge because they are tiny then comes
  // to the usual size.
  float* factors = reinterpret_cast<float*>(const_cast<Word*>(factors_of(to)));
  if (to.factors) {
    std::vector<float> totals(panels.jobs() * to.factors);
    each_panel(
        [&](Index job, Index, Index, Line* x) { add_squares(x, rows, &totals[job * to.factors]); });
    for (Index i = to.factors; i < panels.jobs() * to.factors; ++i)
      totals[i % to.factors] += totals[i];
    // None passes one, so that no finite input overflows.
    const float most = std::max(*std::max_element(&totals[0], &totals[0] + to.factors), 1e-30f);
    for (Index k = 0; k < to.factors; ++k) factors[k] = std::sqrt(totals[k] / most) * sign_of(k);
  }
  each_panel([&](Index, Index part, Index panel, Line* x) {
    Line* out = panels.at(part, panel);
    gather(parts[part].bias, panel * kColumns, 0, 1, out);
    if (to.precision == Precision::kBf16) write_bf16(x, rows, out);
    if (to.factors) divide(x, rows, factors);
    if (to.precision == Precision::kInt16) write_int16(x, rows, out);
    if (to.precision == Precision::kInt8) write_int8(x, rows, out);
  });
}

void pack_rows(Source rows, Index first, Index count, const Matrix& to) {
  const Panels panels(to, 1);
  const Index all = to.blocks * kPanels;
  if (!first) gather_panels({}, 0, all, 1, [&](Index i) { return panels.at(0, i); });
  gather_panels(rows, 0, all, count, [&](Index i) { return panels.at(0, i) + 1 + first; });
}

}  // namespace flash_elmo

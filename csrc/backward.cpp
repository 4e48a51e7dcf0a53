#include "backward.h"

#include "packed_layer.h"

namespace flash_elmo {
namespace {

// An LSTM's recurrent weights and projection, transposed, as LstmBackwardCall describes them.
class Transposed : public PackedLayer {
 public:
  Transposed(Strided<const float> recurrent, Strided<const float> projection, Index group_cells,
             int threads) {
    const Index width = recurrent.rows, cells = projection.rows;
    const Index groups = ceil_div(cells, group_cells);
    add_matrix(Precision::kFp32, 4 * group_cells, ceil_div(width, kBlockColumns), groups);
    add_matrix(Precision::kFp32, width, projection.columns ? ceil_div(cells, kBlockColumns) : 0);
    hold(std::nullopt);
    parallel_ranges(groups, 4 * group_cells * width, threads, [&](Index begin, Index end, int) {
      for (Index group = begin; group < end; ++group)
        for (Index gate = 0, at = group * group_cells; gate < 4; ++gate) {
          const auto own =
              recurrent.some_columns(gate * cells + at, lesser(group_cells, cells - at));
          pack_rows(own.transposed(), gate * group_cells, group_cells,
                    matrix_after(matrices_[0], group));
        }
    });
    if (projection.columns) pack({{projection.transposed(), {}}}, matrices_[1], threads);
  }
  const Matrix& recurrent() const { return matrices_[0]; }
  const Matrix& projection() const { return matrices_[1]; }
};

}  // namespace

void char_conv_backward(const Launcher& launcher, const CharConvBackwardCall& a) {
  const Index words = a.ids.shape[0], characters = a.ids.shape[1], channels = a.out.shape[1];
  const Index alphabet = a.embedding.shape[0], size = a.embedding.shape[1];
  const Index count = a.filter.shape[0], span = a.filter.shape[1];
  require(span > 0 && span <= characters, "char_conv_backward: the filter is wider than a word");
  require(a.filter.shape[2] == size && a.first >= 0 && a.first <= channels - count &&
              shaped(a.out, words, channels) && shaped(a.saved, words, channels) &&
              shaped(a.grad, words, channels) && shaped(a.grad_filter, count, span, size) &&
              a.grad_bias.shape[0] == count && shaped(a.grad_embedding, alphabet, size),
          "char_conv_backward: an array has the wrong shape");
  require(all_below(a.ids.data, words * characters, alphabet),
          "char_conv_backward: a character id is out of range");
  for (Index word = 0; word < words; ++word)
    require(all_below(a.saved.data + word * channels + a.first, count, characters - span + 1),
            "char_conv_backward: a window is out of range");
  launcher.launch(
      [&](const Target& target, int threads) { target.char_conv_backward(a, threads); });
}

void highway_backward(const Launcher& launcher, const HighwayBackwardCall& a) {
  const Index words = a.x.shape[0], channels = a.x.shape[1];
  require(shaped(a.saved, words, 2 * channels) && shaped(a.grad, words, channels) &&
              shaped(a.grad_sums, words, 2 * channels) && shaped(a.grad_x, words, channels),
          "highway_backward: an array has the wrong shape");
  launcher.launch([&](const Target& target, int threads) { target.highway_backward(a, threads); });
}

void lstm_backward(const Launcher& launcher, Strided<const float> recurrent,
                   Strided<const float> projection, LstmBackwardCall a) {
  const Index width = recurrent.rows, cells = projection.rows, rows = a.grad_h.shape[0];
  require(cells > 0 && recurrent.columns == 4 * cells &&
              width == (projection.columns ? projection.columns : cells),
          "lstm_backward: a weight has the wrong shape");
  const Index tokens = require_steps(a.sizes, rows);
  require(shaped(a.saved, ceil_div(cells, kColumns), tokens, kSavedColumns) &&
              shaped(a.out, tokens, width) && shaped(a.grad, tokens, width) &&
              shaped(a.grad_h, rows, width) && shaped(a.grad_c, rows, cells) &&
              shaped(a.grad_gates, tokens, 4 * cells) && shaped(a.grad_projected, tokens, width) &&
              shaped(a.unprojected, tokens, projection.columns ? cells : 0),
          "lstm_backward: an array has the wrong shape");
  a.group_cells = round_up(ceil_div(cells, 16), kBlockColumns);  // up to 16 groups
  launcher.launch([&](const Target& target, int threads) {
    const Transposed weights(recurrent, projection, a.group_cells, threads);
    a.recurrent = weights.recurrent();
    a.projection = weights.projection();
    target.lstm_backward(a, threads);
  });
}

}  // namespace flash_elmo

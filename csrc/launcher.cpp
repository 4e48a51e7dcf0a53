#include "launcher.h"

#include "checks.h"
#include "dispatch.h"
#include "runtime.h"

namespace flash_elmo {
namespace {

Precision parse(const std::string& precision) {
  if (precision == "bf16") return Precision::kBf16;
  if (precision == "int8") return Precision::kInt8;
  require(precision == "fp32", "the precision must be fp32, bf16 or int8");
  return Precision::kFp32;
}

void require_packed(const Matrix& w, Precision precision, Index depth, Index blocks,
                    Index groups = 1) {
  if (precision == Precision::kInt8) depth = round_up(depth, kRotated);
  const Index lines = header_lines(precision) + ceil_div(depth, weights_per_word(precision));
  require(depth > 0 && blocks > 0 && w.shape[0] == groups * (blocks + extra_blocks(precision)) &&
              w.shape[1] == kPanels && w.shape[2] == lines && w.shape[3] == kColumns,
          "the packed weights do not fit the input and the output");
  // The sum of 255 * 127 this many times still fits in 32 bits.
  require(precision != Precision::kInt8 || depth <= 65536, "int8 takes at most 65536 channels");
}

void require_steps(Array<const Index, 1> sizes, Index rows, Index tokens) {
  Index total = 0;
  for (Index t = 0; t < sizes.shape[0]; ++t) {
    require(sizes.data[t] > 0 && sizes.data[t] <= rows,
            "lstm: a step has no rows, or more than the state or the step before");
    total += rows = sizes.data[t];
  }
  require(total == tokens, "lstm: the steps do not add up to the tokens");
}

void require_direction(const Lstm& a, Precision precision) {
  const Index width = a.h.shape[1], cells = a.c.shape[1], tokens = a.index.shape[0];
  const Index blocks = ceil_div(cells, kColumns);
  require(a.group_cells > 0 && a.group_cells % kColumns == 0, "lstm: a group must be whole blocks");
  require_packed(a.recurrent, precision, width, blocks);
  if (a.projection.shape[0] || width != cells)
    require_packed(a.projection, precision, a.group_cells, ceil_div(width, kBlockColumns),
                   ceil_div(cells, a.group_cells));
  require(a.gates.shape[1] >= blocks * kBlockColumns, "lstm: the input products are too narrow");
  require(all_below(a.index.data, tokens, a.gates.shape[0]), "lstm: an index is out of range");
  require(shaped(a.out, tokens, width), "lstm: the output has the wrong shape");
  require(!a.residual.shape[0] || shaped(a.residual, tokens, width),
          "lstm: the residual has the wrong shape");
  require(!a.kept.shape[0] || shaped(a.kept, blocks, tokens, kKeptColumns),
          "lstm: what is kept has the wrong shape");
  const Index rows = a.sizes.shape[0] ? a.sizes.data[0] : 0;
  require(shaped(a.rows, 2, rows) &&
              all_below(a.rows.data, 2 * rows, lesser(a.h.shape[0], a.c.shape[0])),
          "lstm: each row needs two rows of the state");
  require_steps(a.sizes, rows, tokens);
}

}  // namespace

Launcher::Launcher(const std::string& target, const std::string& precision, int threads,
                   bool beside_torch)
    : precision_(parse(precision)),
      target_(find_target(target)),
      threads_(threads),
      beside_torch_(beside_torch) {
  require(threads > 0, "there must be at least one thread");
}

template <class Kernel, class Args>
void Launcher::launch(Kernel kernel, const Args& args) const {
  auto body = [&] { kernel(args, threads_); };
  if (!beside_torch_ || threads_ == 1) return body();
  on_torch_threads(threads_, [](void* own) { (*static_cast<decltype(body)*>(own))(); }, &body);
}

void Launcher::char_conv(const CharConv& a) const {
  const Index words = a.ids.shape[0], characters = a.ids.shape[1];
  require(a.span > 0 && a.span <= characters, "char_conv: the filter is wider than a word");
  require_packed(a.filter, Precision::kFp32, a.span * a.embedding.shape[1],
                 ceil_div(a.count, kBlockColumns));
  require(a.out.shape[0] == words && a.first >= 0 && a.first <= a.out.shape[1] - a.count,
          "char_conv: the output has the wrong shape");
  require(all_below(a.ids.data, words * characters, a.embedding.shape[0]),
          "char_conv: a character id is out of range");
  require(!a.kept.shape[0] || shaped(a.kept, words, a.out.shape[1]),
          "char_conv: what is kept has the wrong shape");
  launch(kernels().char_conv, a);
}

void Launcher::highway(const Highway& a) const {
  const Index channels = a.x.shape[1];
  require_packed(a.weights, precision_, channels, ceil_div(2 * channels, kBlockColumns));
  require(shaped(a.out, a.x.shape[0], channels), "highway: the output has the wrong shape");
  require(!a.kept.shape[0] || shaped(a.kept, a.x.shape[0], 2 * channels),
          "highway: what is kept has the wrong shape");
  launch(kernels().highway, a);
}

void Launcher::linear(const Linear& a) const {
  require_packed(a.weights, precision_, a.x.shape[1],
                 a.weights.shape[0] - extra_blocks(precision_));
  require(
      a.rows.shape[0] == a.x.shape[0] && all_below(a.rows.data, a.rows.shape[0], a.out.shape[0]),
      "linear: each input row needs a row of the output");
  launch(kernels().linear, a);
}

void Launcher::lstm(const BothLstms& args) const {
  const Lstm &a = args.forward, &b = args.backward;
  require(a.h.shape[1] == b.h.shape[1] && a.c.shape[1] == b.c.shape[1] &&
              a.group_cells == b.group_cells,
          "lstm: the directions have different sizes");
  require_direction(a, precision_);
  require_direction(b, precision_);
  launch(kernels().lstm, args);
}

void Launcher::layer(const Layer& a) const {
  const Index ways = a.h.shape[0], rows = a.h.shape[1], tokens = a.x.shape[0];
  require((ways == 1 || ways == 2) && shaped(a.c, ways, rows, a.c.shape[2]) &&
              shaped(a.out, tokens, ways * a.h.shape[2]),
          "layer: an array has the wrong shape");
  require(tokens > 0 && a.max_rows > 0 && a.max_rows <= a.max_tokens, "layer: a window is empty");
  require_steps(a.sizes, rows, tokens);
  Launcher inside = *this;
  inside.beside_torch_ = false;  // the threads are borrowed once, for all its launches
  Launcher for_inputs = inside;
  if (a.input_in_bf16) for_inputs.precision_ = Precision::kBf16;
  for (Index d = 0; d < ways; ++d)
    require_packed((d ? a.backward : a.forward).input, for_inputs.precision_, a.x.shape[1],
                   ceil_div(a.c.shape[2], kColumns));
  launch([&](const Layer& args, int) { inside.run_layer(args, for_inputs); }, a);
}

void Launcher::char_conv_backward(const CharConvBackward& a) const {
  const Index words = a.ids.shape[0], characters = a.ids.shape[1], channels = a.out.shape[1];
  const Index alphabet = a.embedding.shape[0], size = a.embedding.shape[1];
  const Index count = a.filter.shape[0], span = a.filter.shape[1];
  require(span > 0 && span <= characters, "char_conv_backward: the filter is wider than a word");
  require(a.filter.shape[2] == size && a.first >= 0 && a.first <= channels - count &&
              shaped(a.out, words, channels) && shaped(a.kept, words, channels) &&
              shaped(a.grad, words, channels) && shaped(a.grad_filter, count, span, size) &&
              a.grad_bias.shape[0] == count &&
              shaped(a.grad_embedding, ceil_div(count, kShareFilters), alphabet, size),
          "char_conv_backward: an array has the wrong shape");
  require(all_below(a.ids.data, words * characters, alphabet),
          "char_conv_backward: a character id is out of range");
  for (Index word = 0; word < words; ++word)
    require(all_below(a.kept.data + word * channels + a.first, count, characters - span + 1),
            "char_conv_backward: a window is out of range");
  launch(kernels().char_conv_backward, a);
}

void Launcher::highway_backward(const HighwayBackward& a) const {
  const Index words = a.x.shape[0], channels = a.x.shape[1];
  require(shaped(a.kept, words, 2 * channels) && shaped(a.grad, words, channels) &&
              shaped(a.grad_sums, words, 2 * channels) && shaped(a.grad_x, words, channels),
          "highway_backward: an array has the wrong shape");
  launch(kernels().highway_backward, a);
}

void Launcher::lstm_backward(const LstmBackward& a) const {
  const Index width = a.grad_h.shape[1], cells = a.grad_c.shape[1], tokens = a.out.shape[0];
  require(a.group_cells > 0 && a.group_cells % kBlockColumns == 0,
          "lstm_backward: a group must be whole blocks");
  const bool projects = a.projection.shape[0] || width != cells;
  if (projects)
    require_packed(a.projection, Precision::kFp32, width, ceil_div(cells, kBlockColumns));
  require_packed(a.recurrent, Precision::kFp32, 4 * a.group_cells,
                 ceil_div(cells, a.group_cells) * ceil_div(width, kBlockColumns));
  require(shaped(a.kept, ceil_div(cells, kColumns), tokens, kKeptColumns) &&
              shaped(a.out, tokens, width) && shaped(a.grad, tokens, width) &&
              shaped(a.grad_gates, tokens, 4 * cells) && shaped(a.grad_projected, tokens, width) &&
              (!projects || shaped(a.unprojected, tokens, cells)),
          "lstm_backward: an array has the wrong shape");
  require_steps(a.sizes, lesser(a.grad_h.shape[0], a.grad_c.shape[0]), tokens);
  launch(kernels().lstm_backward, a);
}

double Launcher::multiply_adds(Index rounds) const {
  return kernels().multiply_adds(rounds, threads_);
}

double Launcher::read_bytes(Array<const float, 1> memory, int streams) const {
  require(streams > 0, "there must be at least one stream");
  return kernels().read_bytes(memory, streams, threads_);
}

}  // namespace flash_elmo

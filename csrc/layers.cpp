// The layers that make a word's vector. The LSTM is in lstm_layer.cpp.
#include "layers.h"

namespace flash_elmo {
namespace {

void require_affine(const Affine<const float>& given, Index depth, Index width) {
  require(given.weight.rows == depth && given.weight.columns == width && given.bias.rows == 1 &&
              given.bias.columns == width,
          "a weight or a bias has the wrong shape");
}

Conv::Sizes sizes_of(Strided<const float> embedding, const Parts<const float>& filters,
                     bool use_tanh) {
  Conv::Sizes sizes{embedding.rows, embedding.columns, {}, {}, use_tanh};
  require(sizes.size > 0, "char_conv: the embedding is empty");
  for (const auto& filter : filters) {
    sizes.spans.push_back(filter.weight.rows / sizes.size);
    sizes.counts.push_back(filter.weight.columns);
    require_affine(filter, sizes.spans.back() * sizes.size, sizes.counts.back());
  }
  return sizes;
}

}  // namespace

// The buffer holds each filter's matrix, and then the embedding.
Conv::Conv(const Sizes& sizes, const std::optional<Buffer>& given) : sizes_(sizes) {
  require(!sizes.spans.empty() && sizes.spans.size() == sizes.counts.size(),
          "char_conv: each filter needs a span and a count");
  require_size(sizes.alphabet);
  require_size(sizes.size);
  for (std::size_t i = 0; i < sizes.spans.size(); ++i) {
    require_size(sizes.spans[i]);
    require_size(sizes.counts[i]);
    add_matrix(Precision::kFp32, sizes.spans[i] * sizes.size,
               ceil_div(sizes.counts[i], kBlockColumns));
    channels_ += sizes.counts[i];
  }
  const Index offset = add_floats(sizes.alphabet * sizes.size);
  hold(given);
  embedding_ = static_cast<const float*>(buffer().memory.get()) + offset;
}

Conv::Conv(const Launcher& launcher, Strided<const float> embedding,
           const Parts<const float>& filters, bool use_tanh)
    : Conv(sizes_of(embedding, filters, use_tanh), std::nullopt) {
  float* to = const_cast<float*>(embedding_);
  for (Index id = 0; id < embedding.rows; ++id)
    for (Index i = 0; i < embedding.columns; ++i)
      *to++ = embedding.data[id * embedding.row_step + i * embedding.column_step];
  launcher.launch([&](const Target&, int threads) {
    for (std::size_t i = 0; i < filters.size(); ++i) pack({filters[i]}, matrices_[i], threads);
  });
}

void Conv::run(const Launcher& launcher, Array<const std::int32_t, 2> ids, Array<float, 2> out,
               Array<float, 2> saved) const {
  const Index words = ids.shape[0], characters = ids.shape[1];
  for (Index span : sizes_.spans)
    require(span <= characters, "char_conv: a filter is wider than a word");
  require(shaped(out, words, channels_) && (!saved.data || shaped(saved, words, channels_)),
          "char_conv: an output has the wrong shape");
  require(all_below(ids.data, words * characters, sizes_.alphabet),
          "char_conv: a character id is out of range");
  launcher.launch([&](const Target& target, int threads) {
    Index first = 0;
    for (std::size_t i = 0; i < matrices_.size(); first += sizes_.counts[i++])
      target.char_conv({ids,
                        {embedding_, {sizes_.alphabet, sizes_.size}},
                        matrices_[i],
                        sizes_.spans[i],
                        first,
                        sizes_.counts[i],
                        sizes_.use_tanh,
                        out,
                        saved},
                       threads);
  });
}

Highway::Highway(const Sizes& sizes, const std::optional<Buffer>& given) : sizes_(sizes) {
  require_size(sizes.channels);
  add_matrix(sizes.precision, sizes.channels, ceil_div(2 * sizes.channels, kBlockColumns));
  hold(given);
}

Highway::Highway(const Launcher& launcher, Precision precision, Affine<const float> transform,
                 Affine<const float> carry)
    : Highway({precision, transform.weight.rows}, std::nullopt) {
  for (const auto& part : {transform, carry})
    require_affine(part, sizes_.channels, sizes_.channels);
  launcher.launch(
      [&](const Target&, int threads) { pack({transform, carry}, matrices_[0], threads); });
}

void Highway::run(const Launcher& launcher, Array<const float, 2> x, Array<float, 2> out,
                  Array<float, 2> saved) const {
  const Index words = x.shape[0], channels = sizes_.channels;
  require(shaped(x, words, channels) && shaped(out, words, channels) &&
              (!saved.data || shaped(saved, words, 2 * channels)),
          "highway: an array has the wrong shape");
  launcher.launch([&](const Target& target, int threads) {
    target.highway({x, matrices_[0], out, saved}, threads);
  });
}

Linear::Linear(const Sizes& sizes, const std::optional<Buffer>& given) : sizes_(sizes) {
  require_size(sizes.width);
  add_matrix(sizes.precision, sizes.depth, ceil_div(sizes.width, kBlockColumns));
  hold(given);
}

Linear::Linear(const Launcher& launcher, Precision precision, Affine<const float> given)
    : Linear({precision, given.weight.rows, given.weight.columns}, std::nullopt) {
  require_affine(given, sizes_.depth, sizes_.width);
  launcher.launch([&](const Target&, int threads) { pack({given}, matrices_[0], threads); });
}

void Linear::run(const Launcher& launcher, Array<const float, 2> x, Array<float, 2> out,
                 Array<const Index, 1> rows) const {
  const Index count = x.shape[0];
  require(x.shape[1] == sizes_.depth && out.shape[1] >= sizes_.width,
          "linear: an array has the wrong width");
  require(rows.data ? rows.shape[0] == count && all_below(rows.data, count, out.shape[0])
                    : count <= out.shape[0],
          "linear: each input row needs a row of the output");
  launcher.launch([&](const Target& target, int threads) {
    target.linear({x, matrices_[0], count, nullptr, rows.data, out}, threads);
  });
}

void Linear::log_softmax(const Launcher& launcher, Array<const float, 2> x,
                         Array<const Index, 1> targets, Array<float, 1> out) const {
  const Index count = targets.shape[0];
  require(!padding_, "log_softmax: the layer must not be an LSTM's input product");
  require(shaped(x, count, sizes_.depth) && out.shape[0] == count,
          "log_softmax: an array has the wrong shape");
  require(all_below(targets.data, count, sizes_.width), "log_softmax: a target is out of range");
  launcher.launch([&](const Target& target, int threads) {
    target.log_softmax({x, matrices_[0], sizes_.width, targets.data, out.data}, threads);
  });
}

}  // namespace flash_elmo

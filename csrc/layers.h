// The four layers. They check every shape and index, so that the kernels need not.
// An optional array that is absent has no data.
#pragma once

#include "launcher.h"
#include "packed_layer.h"

namespace flash_elmo {

class Conv : public PackedLayer {
 public:
  struct Sizes {
    Index alphabet, size;
    std::vector<Index> spans, counts;
    bool use_tanh;
  };
  // A filter's weight is (span * size, count).
  Conv(const Launcher&, Strided<const float> embedding, const Parts<const float>& filters,
       bool use_tanh);
  Conv(const Sizes&, const std::optional<Buffer>&);
  const Sizes& sizes() const { return sizes_; }
  Index channels() const { return channels_; }
  void run(const Launcher&, Array<const std::int32_t, 2> ids, Array<float, 2> out,
           Array<float, 2> saved) const;

 private:
  Sizes sizes_;
  Index channels_ = 0;
  const float* embedding_;
};

class Highway : public PackedLayer {
 public:
  struct Sizes {
    Precision precision;
    Index channels;
  };
  Highway(const Launcher&, Precision, Affine<const float> transform, Affine<const float> carry);
  Highway(const Sizes&, const std::optional<Buffer>&);
  const Sizes& sizes() const { return sizes_; }
  void run(const Launcher&, Array<const float, 2> x, Array<float, 2> out,
           Array<float, 2> saved) const;

 private:
  Sizes sizes_;
};

class Linear : public PackedLayer {
 public:
  struct Sizes {
    Precision precision;
    Index depth, width;
  };
  Linear(const Launcher&, Precision, Affine<const float>);
  Linear(const Sizes&, const std::optional<Buffer>&);
  const Sizes& sizes() const { return sizes_; }
  // Of `out`. For an LSTM's input product, that is more than the layer writes.
  Index width() const { return sizes_.width + padding_; }
  // Write the product to out[rows], or to the first rows of `out`.
  void run(const Launcher&, Array<const float, 2> x, Array<float, 2> out,
           Array<const Index, 1> rows) const;
  // Write each row's log-softmax of the product, at the column that `targets` gives for the row.
  void log_softmax(const Launcher&, Array<const float, 2> x, Array<const Index, 1> targets,
                   Array<float, 1> out) const;

 private:
  friend class LstmLayer;
  Sizes sizes_;
  Index padding_ = 0;
};

// One direction or two, with or without a projection.
class LstmLayer : public PackedLayer {
 public:
  struct Sizes {
    Precision precision, input_precision;
    Index depth, cells, projected;  // `projected` is 0 for no projection
    std::vector<double> clips;      // each direction's cell clip and projection clip in turn
  };
  template <class T>
  struct Cell {
    Strided<T> input, recurrent, bias, projection;  // the gates are ordered i, f, g, o
    double cell_clip, proj_clip;
  };
  // One direction's work, as `Steps` in engine/layers.py describes it.
  struct Steps {
    Array<const Index, 1> index, sizes;
    Array<const Index, 2> slots;
  };
  // h, c and out each have the directions first.
  struct Results {
    Array<float, 3> h, c, out;
    Array<const float, 3> residual;
    Array<float, 4> saved;
    bool relative_tanh;
  };

  LstmLayer(const Launcher&, Precision precision, Precision input_precision,
            const std::vector<Cell<const float>>&);
  LstmLayer(const Sizes&, const std::optional<Buffer>&);
  const Sizes& sizes() const { return sizes_; }
  Index directions() const { return static_cast<Index>(sizes_.clips.size()) / 2; }
  Index width() const { return sizes_.projected ? sizes_.projected : sizes_.cells; }

  // The layers that make each direction's table of input products for `run`.
  std::vector<Linear> inputs() const;
  void run(const Launcher&, const std::vector<Array<const float, 2>>& gates,
           const std::vector<Steps>&, const Results&) const;
  void run_from_inputs(const Launcher&, Array<const float, 3> x, const std::vector<Steps>&,
                       const Results&) const;
  // As torch.nn.LSTM runs a PackedSequence: the second direction reads each row from its end, the
  // state is updated in place, tanh has a relative error, and `out` is (tokens, directions *
  // width).
  void run_sequences(const Launcher&, Array<const float, 2> x, Array<const Index, 1> sizes,
                     Array<float, 3> h, Array<float, 3> c, Array<float, 2> out) const;

 private:
  void require_state(Array<float, 3> h, Array<float, 3> c) const;
  LstmCall idle_call(Index direction, Array<float, 3> h, Array<float, 3> c) const;
  void run_steps(const Launcher&, const std::vector<Array<const float, 2>>& tables,
                 bool hold_inputs, const std::vector<Steps>&, const Results&) const;

  Sizes sizes_;
  Index group_cells_;
};

}  // namespace flash_elmo

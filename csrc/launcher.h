// The only way into the kernels. It checks every shape and index, so they need not.
#pragma once

#include <string>

#include "kernels.h"

namespace flash_elmo {

// A layer of a torch.nn.LSTM, with one direction or two. Tokens are in step order, as in `Lstm`.
struct Layer {
  struct Direction {
    Matrix input, recurrent, projection;
  };
  Array<const float, 2> x;
  Array<const Index, 1> sizes;
  Direction forward, backward;
  bool input_in_bf16;  // in place of the launcher's precision
  Index group_cells;
  Index max_rows, max_tokens;  // in a window
  Array<float, 3> h, c;        // (directions, rows, size), updated in place
  Array<float, 2> out;         // (tokens, directions * width)
};

// Each method throws std::invalid_argument for arguments that do not fit together.
class Launcher {
 public:
  Launcher(const std::string& target, const std::string& precision, int threads,
           bool beside_torch = false);
  void char_conv(const CharConv& args) const;
  void highway(const Highway& args) const;
  void linear(const Linear& args) const;
  void lstm(const BothLstms& args) const;
  void layer(const Layer& args) const;
  void char_conv_backward(const CharConvBackward& args) const;
  void highway_backward(const HighwayBackward& args) const;
  void lstm_backward(const LstmBackward& args) const;
  double multiply_adds(Index rounds) const;
  double read_bytes(Array<const float, 1> memory, int streams) const;

 private:
  template <class Kernel, class Args>
  void launch(Kernel kernel, const Args& args) const;
  const Kernels& kernels() const { return target_.by_precision[static_cast<int>(precision_)]; }
  void run_layer(const Layer& args, const Launcher& for_inputs) const;

  Precision precision_;
  const Target& target_;
  int threads_;
  bool beside_torch_;
};

}  // namespace flash_elmo

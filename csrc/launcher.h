// The only way into the kernels. It checks every shape and index, so they need not.
#pragma once

#include <string>

#include "kernels.h"

namespace flash_elmo {

// Each method throws std::invalid_argument for arguments that do not fit together.
class Launcher {
 public:
  Launcher(const std::string& target, const std::string& precision, int threads,
           bool beside_torch = false);
  void char_conv(const CharConv& args) const;
  void highway(const Highway& args) const;
  void linear(const Linear& args) const;
  void lstm(const BothLstms& args) const;
  void char_conv_backward(const CharConvBackward& args) const;
  void highway_backward(const HighwayBackward& args) const;
  void lstm_backward(const LstmBackward& args) const;
  double multiply_adds(Index rounds) const;
  double read_bytes(Array<const float, 1> memory, int streams) const;

 private:
  template <class Args>
  void launch(void (*kernel)(const Args&, int), const Args& args) const;

  Precision precision_;
  const Kernels& kernels_;
  int threads_;
  bool beside_torch_;
};

}  // namespace flash_elmo

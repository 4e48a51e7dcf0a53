// The way into the backward kernels. The weights change at every step, so they come unpacked.
// Each throws std::invalid_argument for arguments that do not fit together.
#pragma once

#include "launcher.h"
#include "packing.h"

namespace flash_elmo {

void char_conv_backward(const Launcher&, const CharConvBackwardCall&);
void highway_backward(const Launcher&, const HighwayBackwardCall&);
// It packs the two weights, and fills in the call's matrices and its group of cells.
void lstm_backward(const Launcher&, Strided<const float> recurrent, Strided<const float> projection,
                   LstmBackwardCall);

}  // namespace flash_elmo

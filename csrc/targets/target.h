// Instantiates every kernel for the simd/ header that the including file chose.
//
// Each target is compiled with its own instruction set. All of its code must have internal
// linkage, and use no template from the standard library: of two copies of an inline function the
// linker keeps either, and could hand AVX-512 code to a machine that has none.
#pragma once

#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)  // as setup.py tells the other compilers
#endif

#include "../char_conv.h"
#include "../char_conv_backward.h"
#include "../highway.h"
#include "../highway_backward.h"
#include "../linear.h"
#include "../log_softmax.h"
#include "../lstm.h"
#include "../lstm_backward.h"

namespace flash_elmo {
namespace {

constexpr Target make_target(const char* name) {
  return {name, char_conv,          highway,          linear,       log_softmax,
          lstm, char_conv_backward, highway_backward, lstm_backward};
}

}  // namespace
}  // namespace flash_elmo

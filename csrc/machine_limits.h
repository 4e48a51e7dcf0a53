// The fastest that this machine multiplies and reads, for the benchmarks to measure against.
#pragma once

#include "formats.h"
#include "runtime.h"

namespace flash_elmo {
namespace {

// Make the compiler compute `x`.
inline void keep(Vec x) {
  float lanes[kLanes];
  store(lanes, x);
  [[maybe_unused]] volatile float kept;
  for (float lane : lanes) kept = lane;
}

// Independent chains of the format's multiply, which touch no memory.
template <class F>
double multiply_adds_in(Index rounds, int threads) {
  static constexpr int kChains = kRegisters * 3 / 4;
  // The compiler sees neither the operands nor the starts, so it cannot merge two chains.
  static volatile Word unknown = 0;
  parallel_for(threads, threads, false, [&](Index, Index, int) {
    Word words[kBlockColumns];
    typename F::Input inputs[4];
    for (Word& word : words) word = unknown;
    for (auto& input : inputs) input = static_cast<typename F::Input>(unknown);
    const auto x = F::input(inputs, 0);
    auto w = F::weights(words, 0);
    typename F::Sum sums[kChains] = {};
    for (auto& sum : sums) sum = F::dot(sum, x, F::weights(words + unknown, 0));
    for (Index round = 0; round < rounds; ++round) {
      FLASH_ELMO_UNROLL
      for (int i = 0; i < kChains; ++i) {
        FLASH_ELMO_OPAQUE(FLASH_ELMO_REGISTER, w);  // or a separate multiply leaves the loop
        auto sum = F::dot(sums[i], x, w);
        FLASH_ELMO_OPAQUE(FLASH_ELMO_REGISTER, sum);
        sums[i] = sum;
      }
    }
    for (auto sum : sums) keep(F::finish(sum, words, 1));
  });
  return 1.0 * rounds * threads * kChains * kLanes * weights_per_word(F::kPrecision) / F::kParts;
}

inline double multiply_adds(Precision precision, Index rounds, int threads) {
  return with_format(
      precision, [&](auto format) { return multiply_adds_in<decltype(format)>(rounds, threads); });
}

// Each thread reads its part of `memory` at `streams` places at once.
inline double read_bytes(Array<const float, 1> memory, int streams, int threads) {
  const Index length = memory.shape[0] / threads / streams / kBlockColumns * kBlockColumns;
  parallel_for(threads, threads, false, [&](Index part, Index, int) {
    constexpr int kSums = kBlockColumns / kLanes;
    Vec sums[kSums] = {};
    for (Index at = 0; at < length; at += kBlockColumns)
      for (int stream = 0; stream < streams; ++stream) {
        const float* from = memory.data + (part * streams + stream) * length + at;
        FLASH_ELMO_UNROLL
        for (int i = 0; i < kSums; ++i) sums[i] = add(sums[i], load(from + i * kLanes));
      }
    for (Vec sum : sums) keep(sum);
  });
  return 1.0 * length * streams * threads * sizeof(float);
}

}  // namespace
}  // namespace flash_elmo

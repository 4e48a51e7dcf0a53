// Vectors in plain C++. The other files in this folder give the same names to intrinsics.
#pragma once

#include <cstring>

#include "../array.h"
#include "compiler.h"

namespace flash_elmo {
namespace {

constexpr int kLanes = 4;
constexpr int kRegisters = 16;

template <class T>
struct Lanes {
  T at[kLanes];
};
using Vec = Lanes<float>;
using Ints = Lanes<std::int32_t>;

template <class Function>
inline auto each(Function lane) {
  return Lanes<decltype(lane(0))>{{lane(0), lane(1), lane(2), lane(3)}};
}

template <class To>
inline To read_as(const void* from) {
  To to;
  std::memcpy(&to, from, sizeof to);
  return to;
}

inline Vec load(const float* from) { return read_as<Vec>(from); }
inline Ints load(const Word* from) { return read_as<Ints>(from); }
inline void store(float* to, Vec a) { std::memcpy(to, &a, sizeof a); }
inline Vec splat(float x) { return {{x, x, x, x}}; }
inline Vec add(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] + b.at[i]; });
}
inline Vec sub(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] - b.at[i]; });
}
inline Vec mul(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] * b.at[i]; });
}
inline Vec div(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] / b.at[i]; });
}
inline Vec fma(Vec a, Vec b, Vec c) { return add(mul(a, b), c); }
// On every target, min and max pass on a NaN in their second argument.
inline Vec min(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] < b.at[i] ? a.at[i] : b.at[i]; });
}
inline Vec max(Vec a, Vec b) {
  return each([&](int i) { return a.at[i] > b.at[i] ? a.at[i] : b.at[i]; });
}
inline Vec if_less(Vec a, Vec b, Vec x) {
  return each([&](int i) { return a.at[i] < b.at[i] ? x.at[i] : 0.0f; });
}
inline Vec as_floats(Ints a) { return read_as<Vec>(&a); }
inline Ints as_ints(Vec a) { return read_as<Ints>(&a); }
inline Vec to_floats(Ints a) {
  return each([&](int i) { return static_cast<float>(a.at[i]); });
}
inline Ints high_halves(Ints a) {
  return each([&](int i) { return a.at[i] & ~0xffff; });
}
template <int Bits>
inline Ints shift_left(Ints a) {
  return each(
      [&](int i) { return static_cast<Word>(static_cast<std::uint32_t>(a.at[i]) << Bits); });
}

// Exchanges each lane with the one Gap away, where Gap is a power of two.
template <int Gap>
inline Vec swap_lanes(Vec a) {
  return each([&](int i) { return a.at[i ^ Gap]; });
}

// How this target multiplies integers. formats.h explains the members.
struct Int8Dot {
  using Input = std::int8_t;
  static constexpr int kParts = 4;
  static void put(Input* to, Ints low_bytes) {
    for (int i = 0; i < kLanes; ++i) to[i] = static_cast<Input>(low_bytes.at[i]);
  }
  static Ints weights(const Word* from, int part) {
    return each([&](int i) -> Word { return static_cast<std::int8_t>(from[i] >> 8 * part); });
  }
  static Word input(const Input* from, int part) { return from[part]; }
  static Ints dot(Ints sum, Word x, Ints w) {
    return each([&](int i) { return sum.at[i] + x * w.at[i]; });
  }
  static Ints corrected(Ints sum, const Word*) { return sum; }
};

// The sums wrap, as the instructions' do, if the weights come from a damaged file.
struct Int16Dot {
  static constexpr int kParts = 2;
  static void put(std::int16_t* to, Ints low_halves) {
    for (int i = 0; i < kLanes; ++i) to[i] = static_cast<std::int16_t>(low_halves.at[i]);
  }
  static Ints weights(const Word* from, int part) {
    return each([&](int i) -> Word { return static_cast<std::int16_t>(from[i] >> 16 * part); });
  }
  static Word input(const std::int16_t* from, int part) { return from[part]; }
  static Ints dot(Ints sum, Word x, Ints w) {
    return each([&](int i) { return static_cast<Word>(0u + sum.at[i] + x * w.at[i]); });
  }
};

// GCC drops a call that only prefetches, unless it is inlined early.
FLASH_ELMO_INLINE void prefetch(const void*) {}

}  // namespace
}  // namespace flash_elmo

#define FLASH_ELMO_DOT
#define FLASH_ELMO_I8MM
#include "../simd/neon.h"
#include "target.h"

namespace flash_elmo {
namespace {

// As multiply_adds in machine_limits.h, but the integers' peak is that of the matrix instruction.
double matrix_multiply_adds(Precision precision, Index rounds, int threads) {
  if (!is_integer(precision)) return multiply_adds(precision, rounds, threads);
  static constexpr int kChains = kRegisters * 3 / 4;
  parallel_for(threads, threads, false, [&](Index, Index, int) {
    Ints sums[kChains] = {};
    const Bytes x = vdupq_n_s8(1);
    for (Index round = 0; round < rounds; ++round) {
      FLASH_ELMO_UNROLL
      for (int i = 0; i < kChains; ++i) {
        Ints sum = vmmlaq_s32(sums[i], x, x);
        FLASH_ELMO_OPAQUE(FLASH_ELMO_REGISTER, sum);  // or the compiler would merge the chains
        sums[i] = sum;
      }
    }
  });
  const int byte_products = 2 * 2 * kTermsAtOnce;  // of which a product in int16 takes four
  return 1.0 * rounds * threads * kChains * byte_products / (precision == Precision::kInt8 ? 1 : 4);
}

constexpr Target with_matrix_peak(Target target) {
  target.multiply_adds = matrix_multiply_adds;
  return target;
}

}  // namespace

extern const Target kNeonI8mm = with_matrix_peak(make_target("neon_i8mm"));

}  // namespace flash_elmo

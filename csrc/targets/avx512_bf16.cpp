#define FLASH_ELMO_VNNI
#define FLASH_ELMO_BF16
#include "../simd/avx512.h"
#include "target.h"

namespace flash_elmo {
extern const Target kAvx512Bf16 = make_target("avx512_bf16");
}

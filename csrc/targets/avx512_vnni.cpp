#define FLASH_ELMO_VNNI
#include "../simd/avx512.h"
#include "target.h"

namespace flash_elmo {
extern const Target kAvx512Vnni = make_target("avx512_vnni");
}

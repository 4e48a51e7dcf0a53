#define FLASH_ELMO_VNNI
#include "../simd/avx2.h"
#include "target.h"

namespace flash_elmo {
extern const Target kAvxVnni = make_target("avx_vnni");
}

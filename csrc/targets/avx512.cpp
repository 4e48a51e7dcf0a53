#include "../simd/avx512.h"

#include "target.h"

namespace flash_elmo {
extern const Target kAvx512 = make_target("avx512");
}

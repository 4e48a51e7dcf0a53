#include "../simd/avx2.h"

#include "target.h"

namespace flash_elmo {
extern const Target kAvx2 = make_target("avx2");
}

#include "../simd/neon.h"

#include "target.h"

namespace flash_elmo {
extern const Target kNeon = make_target("neon");
}

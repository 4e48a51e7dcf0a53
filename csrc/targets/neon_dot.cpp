#define FLASH_ELMO_DOT
#include "../simd/neon.h"
#include "target.h"

namespace flash_elmo {
extern const Target kNeonDot = make_target("neon_dot");
}

#define FLASH_ELMO_DOT
#define FLASH_ELMO_I8MM
#include "../simd/neon.h"
#include "target.h"

namespace flash_elmo {

extern const Target kNeonI8mm = make_target("neon_i8mm");

}  // namespace flash_elmo

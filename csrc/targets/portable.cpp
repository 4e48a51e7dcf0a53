#include "../simd/portable.h"

#include "target.h"

namespace flash_elmo {
extern const Target kPortable = make_target("portable");
}

// Which targets this CPU can run.
#pragma once

#include <string>
#include <vector>

#include "kernels.h"

namespace flash_elmo {

// Their names, fastest first.
std::vector<std::string> targets();

// Throws std::invalid_argument for a target that is not among them.
const Target& find_target(const std::string& name);

}  // namespace flash_elmo

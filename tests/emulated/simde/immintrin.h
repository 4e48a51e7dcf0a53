// Stands in for the compiler's header, so that the AVX-512 targets run on SIMDe's emulation.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// What the kernels ask of the compiler.
#pragma once

#ifdef _MSC_VER
#define FLASH_ELMO_INLINE __forceinline
#define FLASH_ELMO_LAMBDA
#define FLASH_ELMO_UNROLL
#else
#define FLASH_ELMO_INLINE inline __attribute__((always_inline))
#define FLASH_ELMO_LAMBDA __attribute__((always_inline))
#define FLASH_ELMO_UNROLL _Pragma("GCC unroll 32")
#endif

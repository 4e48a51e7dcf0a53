#include "denormals.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace flash_elmo {
namespace {

#if defined(__x86_64__) || defined(_M_X64)
constexpr std::uint64_t kFlush = 0x8040;  // results, and operands
std::uint64_t mode() { return _mm_getcsr(); }
void set_mode(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }

#elif defined(__aarch64__)
constexpr std::uint64_t kFlush = 1 << 24;
std::uint64_t mode() {
  std::uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_mode(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }

#else
constexpr std::uint64_t kFlush = 0;
std::uint64_t mode() { return 0; }
void set_mode(std::uint64_t) {}
#endif

}  // namespace

FlushedDenormals::FlushedDenormals() : before_(mode()) { set_mode(before_ | kFlush); }

FlushedDenormals::~FlushedDenormals() { set_mode(before_); }

}  // namespace flash_elmo

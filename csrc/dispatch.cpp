#include "dispatch.h"

#include <stdexcept>

#if defined(__x86_64__)  // GCC and Clang, which on Windows also define MSVC's _M_X64
#include <cpuid.h>
#elif defined(_M_X64)
#include <intrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace flash_elmo {

extern const Target kPortable, kAvx2, kAvxVnni, kAvx512, kAvx512Vnni, kAvx512Bf16;
extern const Target kNeon, kNeonDot, kNeonI8mm;

namespace {

#if defined(FLASH_ELMO_ONLY_TARGET)  // the tests build one target over emulated intrinsics
std::vector<const Target*> detect() { return {&FLASH_ELMO_ONLY_TARGET}; }

#elif defined(__x86_64__) || defined(_M_X64)
enum Register { kEax, kEbx, kEcx, kEdx };

unsigned cpuid(int leaf, int subleaf, Register in) {
#ifndef __x86_64__
  int registers[4];
  __cpuid(registers, 0);
  if (leaf > registers[kEax]) return 0;
  __cpuidex(registers, leaf, subleaf);
#else
  unsigned registers[4] = {};
  __get_cpuid_count(leaf, subleaf, registers, registers + 1, registers + 2, registers + 3);
#endif
  return registers[in];
}

bool has(int leaf, int subleaf, Register in, int bit) {
  return cpuid(leaf, subleaf, in) >> bit & 1;
}

// Whether the operating system saves these register files on a context switch.
bool saved(unsigned files) {
  if (!has(1, 0, kEcx, 27)) return false;
#ifndef __x86_64__
  return (_xgetbv(0) & files) == files;
#else
  unsigned low, high;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return (low & files) == files;
#endif
}

std::vector<const Target*> detect() {
  const bool avx2 = saved(0x06) && has(7, 0, kEbx, 5) && /*FMA*/ has(1, 0, kEcx, 12);
  const bool avx512 =
      avx2 && saved(0xe6) && /*F*/ has(7, 0, kEbx, 16) && /*BW*/ has(7, 0, kEbx, 30);
  const bool vnni = avx512 && has(7, 0, kEcx, 11);
  const bool bf16 = vnni && has(7, 1, kEax, 5);
  // Intel's chips are reported to multiply bf16 more slowly than they widen it.
  const bool is_amd = cpuid(0, 0, kEbx) == 0x68747541;  // the "Auth" of "AuthenticAMD"
  std::vector<const Target*> found;
  if (bf16 && is_amd) found.push_back(&kAvx512Bf16);
  if (vnni) found.push_back(&kAvx512Vnni);
  if (bf16 && !is_amd) found.push_back(&kAvx512Bf16);
  if (avx512) found.push_back(&kAvx512);
  if (avx2 && has(7, 1, kEax, 4)) found.push_back(&kAvxVnni);
  if (avx2) found.push_back(&kAvx2);
  found.push_back(&kPortable);
  return found;
}

#elif defined(__aarch64__)
std::vector<const Target*> detect() {
#if defined(__linux__)
  const bool dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  const bool i8mm = getauxval(AT_HWCAP2) >> 13 & 1;  // HWCAP2_I8MM, which older headers lack
#elif defined(__APPLE__)
  const bool dot = true;  // every Arm Mac has the dot product
  int i8mm = 0;
  size_t size = sizeof i8mm;
  sysctlbyname("hw.optional.arm.FEAT_I8MM", &i8mm, &size, nullptr, 0);
#else
  const bool dot = false, i8mm = false;
#endif
  if (dot && i8mm) return {&kNeonI8mm, &kNeonDot, &kNeon, &kPortable};
  if (dot) return {&kNeonDot, &kNeon, &kPortable};
  return {&kNeon, &kPortable};
}

#else
std::vector<const Target*> detect() { return {&kPortable}; }
#endif

const std::vector<const Target*>& supported() {
  static const std::vector<const Target*> found = detect();
  return found;
}

}  // namespace

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const Target* target : supported()) names.push_back(target->name);
  return names;
}

const Target& find_target(const std::string& name) {
  for (const Target* target : supported())
    if (name == target->name) return *target;
  throw std::invalid_argument("this CPU cannot run the target " + name);
}

}  // namespace flash_elmo

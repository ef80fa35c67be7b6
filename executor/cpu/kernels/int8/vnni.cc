#include "scull/executor/cpu/kernels/int8/vnni.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace scull::cpu {
namespace {

bool is_allowed = true;

struct Vnni {
  bool narrow = false, wide = false;
};

Vnni Detect() {
  Vnni found;
#ifdef __x86_64__
  unsigned a = 0, b = 0, c = 0, d = 0;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) == 0) return found;
  found.wide = (c >> 11 & 1) != 0;  // AVX512-VNNI
  if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0)
    found.narrow = (a >> 4 & 1) != 0;  // AVX-VNNI
#endif
  return found;
}

}  // namespace

bool UsesVnni(int64_t vector_bits) {
  static const Vnni found = Detect();
  return is_allowed && (vector_bits == 512 ? found.wide : found.narrow);
}

void AllowVnni(bool allowed) { is_allowed = allowed; }

}  // namespace scull::cpu

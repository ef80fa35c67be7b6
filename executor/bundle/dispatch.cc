// Defines the few functions that the kernels need from Highway's library, which distributions ship
// only as a shared object. A bundle keeps these symbols to itself, so its host may link the real
// ones.
#include <cstdlib>

#include "hwy/targets.h"

namespace hwy {

int64_t SupportedTargets() {
  int64_t targets = HWY_STATIC_TARGET;
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every CPU that has these also has the older extensions that each target assumes.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("aes"))
    return targets;
  targets |= HWY_AVX2;
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw"))
    targets |= HWY_AVX3;
#endif
  return targets;
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

void Abort(const char* /*file*/, int /*line*/, const char* /*format*/, ...) { std::abort(); }

}  // namespace hwy

#include "scull/executor/cpu/kernels/support/targets.h"

#include "hwy/targets.h"

namespace scull::cpu {
namespace {

// What UseVectorTarget was last given.
int64_t held_to = 0;

}  // namespace

std::vector<VectorTarget> VectorTargets() {
  static const std::vector<int64_t> ids = hwy::SupportedAndGeneratedTargets();
  std::vector<VectorTarget> targets;
  targets.reserve(ids.size());
  for (const int64_t id : ids) targets.push_back({id, hwy::TargetName(id)});
  return targets;
}

void UseVectorTarget(int64_t id) {
  VectorTargets();  // Remembers the real list before Highway starts to report only `id`.
  hwy::SetSupportedTargetsForTest(id);
  held_to = id;
}

#ifdef __x86_64__
const bool kCpuHasBFloat16 = __builtin_cpu_supports("avx512bf16") != 0;

bool MultipliesPairsFast() {
  const int64_t target = held_to != 0 ? held_to : VectorTargets().front().id;
  return kCpuHasBFloat16 && target == HWY_AVX3 && __builtin_cpu_is("amd") != 0;
}
#else
const bool kCpuHasBFloat16 = false;
bool MultipliesPairsFast() { return false; }
#endif

}  // namespace scull::cpu

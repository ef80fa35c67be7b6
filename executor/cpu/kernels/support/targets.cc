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

bool HasPairInstruction() {
#ifdef __x86_64__
  static const bool on_cpu = __builtin_cpu_supports("avx512bf16") != 0;
  static const bool built = VectorTargets().front().id == HWY_AVX3;
  return on_cpu && built && (held_to == 0 || held_to == HWY_AVX3);
#else
  return false;
#endif
}

bool MultipliesPairsFast() {
#ifdef __x86_64__
  return HasPairInstruction() && __builtin_cpu_is("amd") != 0;
#else
  return false;
#endif
}

}  // namespace scull::cpu

#include "scull/executor/cpu/kernels/support/targets.h"

#include "hwy/targets.h"

namespace scull::cpu {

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
}

}  // namespace scull::cpu

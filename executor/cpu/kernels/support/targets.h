// The instruction sets that the kernels choose between at run time.
#pragma once

#include <cstdint>
#include <vector>

namespace scull::cpu {

struct VectorTarget {
  int64_t id;
  const char* name;
};

// Those that this build has and this machine runs, best first.
std::vector<VectorTarget> VectorTargets();

// Holds the whole process to one target; id 0 returns to the best. No kernel may be running.
// Prepared parameters and scratch sizes are valid on every target.
void UseVectorTarget(int64_t id);

}  // namespace scull::cpu

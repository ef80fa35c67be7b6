// The kernels are compiled for several instruction sets, and use the best one that the machine
// runs. Tests and benchmarks list them here, and hold the kernels to one.
#pragma once

#include <cstdint>
#include <vector>

namespace scull::cpu {

struct VectorTarget {
  int64_t id;
  const char* name;
};

// Lists the targets that this build has and this machine runs, best first.
std::vector<VectorTarget> VectorTargets();

// Holds the whole process to one target; id 0 returns to the best. No kernel may be running.
// Prepared parameters and scratch sizes are valid on every target.
void UseVectorTarget(int64_t id);

// Whether the CPU has AVX512-BF16. Only code for AVX-512 may act on it.
extern const bool kCpuHasBFloat16;

// Whether the current target multiplies pairs of bfloat16 at twice float32's rate, as AVX-512 does
// on AMD's cores. Intel's have the same instruction, but at half of float32's rate.
bool MultipliesPairsFast();

}  // namespace scull::cpu

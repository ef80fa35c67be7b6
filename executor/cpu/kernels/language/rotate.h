// Rotate applies rotary positions. Each row of x has the first features of its pairs and then their
// second ones, and each pair is turned by its own cosine and sine.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// There is a row for each point. The result is dense, and the other operands' rows are.
struct RotateSpec {
  Extent points;
  Strides x, cosines, sines;
  int64_t pairs;
  Mixed mixed;
};

void Rotate(const RotateSpec& spec, Reals x, const float* cosines, const float* sines,
            MutableReals y, const Workspace& work);
SCULL_KERNEL_ENTRY(Rotate)

}  // namespace scull::cpu

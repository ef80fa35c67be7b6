// These kernels do 2D max and average pooling, and their gradients. Each computes one row of its
// result at a time, so no two workers write the same place, and 2x2 windows of stride 2 have a loop
// of their own. None needs scratch.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Float32 pooling and its gradients, over dense NHWC.
//
// Max pooling can also write, as uint8 in the output's shape, the row-major number of the winning
// tap: the first NaN, or else the first of the largest. Taps outside the input count as -inf, and a
// gradient sent to one is dropped. The window has at most 256 taps.
//
// Average pooling divides by the number of taps inside the input or, with `count_padding`, inside
// the padded input; a window with no such tap gives 0.
struct PoolSpec {
  int64_t batch, channels;
  WindowAxis height, width;
  bool count_padding;
  Mixed mixed;  // For max pooling.
};

// `taps` may be null.
void MaxPool(const PoolSpec& spec, Reals x, MutableReals y, uint8_t* taps, const Workspace& work);
SCULL_KERNEL_ENTRY(MaxPool)
void MaxPoolGrad(const PoolSpec& spec, Reals dy, const uint8_t* taps, MutableReals dx,
                 const Workspace& work);
SCULL_KERNEL_ENTRY(MaxPoolGrad)

void AvgPool(const PoolSpec& spec, const float* x, float* y, const Workspace& work);
SCULL_KERNEL_ENTRY(AvgPool)
void AvgPoolGrad(const PoolSpec& spec, const float* dy, float* dx, const Workspace& work);
SCULL_KERNEL_ENTRY(AvgPoolGrad)

}  // namespace scull::cpu

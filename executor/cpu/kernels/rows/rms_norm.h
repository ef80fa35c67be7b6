// RMS norm and its gradient in float32. Each row of x is divided by the root of its mean square
// plus epsilon, and then gets a weight and a bias for each column.
//
// Programs hold this as a layer norm that is not centered, so the kernels have that op's operands:
// the "variance" is the mean square, and the forward kernel writes a mean of 0.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// x is a dense [rows, width] with at least one element.
struct RmsNormSpec {
  int64_t rows, width;
  float epsilon;
  Mixed mixed;
};

// Here and in the gradient, the first output may replace an input of its size.
void RmsNorm(const RmsNormSpec& spec, Reals x, const float* weight, const float* bias,
             MutableReals y, float* mean, float* variance, const Workspace& work);
SCULL_KERNEL_ENTRY(RmsNorm)

// It subtracts `mean` from x as the op does, since a program may give it any values.
size_t RmsNormGradScratchBytes(const RmsNormSpec& spec, int workers);
void RmsNormGrad(const RmsNormSpec& spec, Reals x, const float* weight, const float* mean,
                 const float* variance, Reals dy, MutableReals dx, float* dweight, float* dbias,
                 const Workspace& work);
SCULL_KERNEL_ENTRY(RmsNormGrad)

}  // namespace scull::cpu

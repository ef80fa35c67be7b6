// These kernels are batch norm's passes over channels-last memory. Moments finds each channel's
// statistics, and Normalize applies them. The gradient takes two passes: one for each channel's
// sums, and one to write dx. Sums are taken in parts whose number depends on the shape alone.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Each column's mean and biased variance. Here and in NormalizeSpec, x is a dense float32
// [rows, width] with at least one element.
struct MomentsSpec {
  int64_t rows, width;
};

// (x - mean) * scale + shift, with those for each column; then plus an addend, and then a ReLU.
//
// Its gradient is batch norm's, where the mean and the variance are x's own. With `relu`, dy counts
// only where that formula, with no addend, is above 0.
struct NormalizeSpec {
  int64_t rows, width;
  bool relu;
  float epsilon;  // For the gradient.
};

size_t MomentsScratchBytes(const MomentsSpec& spec, int workers);
void Moments(const MomentsSpec& spec, const float* x, float* mean, float* variance,
             const Workspace& work);
SCULL_KERNEL_ENTRY(Moments)

// `addend` may be null. Here and in the gradient, the first output may replace an input of its
// size.
void Normalize(const NormalizeSpec& spec, const float* x, const float* mean, const float* scale,
               const float* shift, const float* addend, float* y, const Workspace& work);
SCULL_KERNEL_ENTRY(Normalize)

// `scale` is the weight over the deviation. `shift` is read only with a ReLU.
size_t NormalizeGradScratchBytes(const NormalizeSpec& spec, int workers);
void NormalizeGrad(const NormalizeSpec& spec, const float* x, const float* mean, const float* scale,
                   const float* variance, const float* dy, const float* shift, float* dx,
                   float* dweight, float* dbias, const Workspace& work);
SCULL_KERNEL_ENTRY(NormalizeGrad)

}  // namespace scull::cpu

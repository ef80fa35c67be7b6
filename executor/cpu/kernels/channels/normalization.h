// These kernels are batch norm's passes over channels-last memory. Moments finds each channel's
// statistics, and Normalize applies them. The gradient takes two passes: one for each channel's
// sums, and one to write dx. Sums are taken in parts whose number depends on the shape alone.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Each column's mean and biased variance. Here and in NormalizeSpec, x is a dense
// [rows, width] with at least one element.
struct MomentsSpec {
  int64_t rows, width;
  Mixed mixed;
};

// (x - mean) * scale + shift, with those for each column; then plus an addend, and then the
// activation.
//
// Its gradient is batch norm's, where the mean and the variance are x's own. It first pulls dy
// back through the activation, whose input is that formula with no addend.
struct NormalizeSpec {
  int64_t rows, width;
  Activation activation;
  float epsilon;  // For the gradient.
  Mixed mixed;
  bool has_addend;  // For a chip, which must know before it sees the operands.
};

size_t MomentsScratchBytes(const MomentsSpec& spec, int workers);
void Moments(const MomentsSpec& spec, Reals x, float* mean, float* variance, const Workspace& work);
SCULL_KERNEL_ENTRY(Moments)

// `addend` may be null. Here and in the gradient, the first output may replace an input of its
// size.
void Normalize(const NormalizeSpec& spec, Reals x, const float* mean, const float* scale,
               const float* shift, Reals addend, MutableReals y, const Workspace& work);
SCULL_KERNEL_ENTRY(Normalize)

// An activation by itself, on `count` numbers.
struct ActivationSpec {
  int64_t count;
  Activation activation;
  Mixed mixed;
  bool is_gradient;  // For a chip, which must know before it sees the operands.
};

// If `dy` is not null, it writes the gradient instead.
void Activate(const ActivationSpec& spec, Reals x, Reals dy, MutableReals result,
              const Workspace& work);
SCULL_KERNEL_ENTRY(Activate)

// `scale` is the weight over the deviation. `shift` is read only with an activation.
size_t NormalizeGradScratchBytes(const NormalizeSpec& spec, int workers);
void NormalizeGrad(const NormalizeSpec& spec, Reals x, const float* mean, const float* scale,
                   const float* variance, Reals dy, const float* shift, MutableReals dx,
                   float* dweight, float* dbias, const Workspace& work);
SCULL_KERNEL_ENTRY(NormalizeGrad)

}  // namespace scull::cpu

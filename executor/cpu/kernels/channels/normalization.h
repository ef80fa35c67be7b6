// Batch norm's passes over channels-last memory, and the operands that other kernels fuse them by.
#pragma once

#include <cstddef>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

// (x - mean) * scale + shift for each channel, and then perhaps a ReLU. Empty if `mean` is null.
struct Normalization {
  Normalization From(int64_t channel) const {
    return mean == nullptr ? *this
                           : Normalization{mean + channel, scale + channel, shift + channel, relu};
  }

  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  bool relu = false;
};

// Of a product, a convolution or one of its gradients. Those that its Fusion lacks are null.
struct FusedOperands {
  const float* first;
  const float* second;
  float* result;
  const float* bias = nullptr;
  const float* addend = nullptr;
  Normalization input;
  float* mean = nullptr;
  float* variance = nullptr;
};

size_t MomentsScratchBytes(const MomentsSpec& spec, int workers);
void Moments(const MomentsSpec& spec, const float* x, float* mean, float* variance,
             const Workspace& work);

// `addend` may be null. Here and in the gradient, the first output may replace an input of its
// size.
void Normalize(const NormalizeSpec& spec, const float* x, const float* mean, const float* scale,
               const float* shift, const float* addend, float* y, const Workspace& work);

// `scale` is the weight over the deviation. `shift` is read only with a ReLU.
size_t NormalizeGradScratchBytes(const NormalizeSpec& spec, int workers);
void NormalizeGrad(const NormalizeSpec& spec, const float* x, const float* mean, const float* scale,
                   const float* variance, const float* dy, const float* shift, float* dx,
                   float* dweight, float* dbias, const Workspace& work);

}  // namespace scull::cpu

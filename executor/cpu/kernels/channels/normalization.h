// Batch norm's passes over channels-last memory, and the operands that other kernels fuse them by.
#pragma once

#include <cstddef>

#include "scull/executor/cpu/kernels/support/entry.h"
#include "scull/executor/cpu/kernels/support/specs.h"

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

// SCULL_KERNEL_ENTRY calls a kernel that takes FusedOperands through this. Its inputs are the two
// operands, the bias, the addend and the normalization's mean, scale and shift. Its outputs are
// the result, its mean and its variance.
template <typename Spec>
void CallKernel(void (*kernel)(const Spec&, const FusedOperands&, const Workspace&),
                const void* params, const void* const* inputs, void* const* outputs,
                const Workspace& work) {
  const auto& spec = *static_cast<const Spec*>(params);
  const auto in = [&](int i) { return static_cast<const float*>(inputs[i]); };
  const auto out = [&](int i) { return static_cast<float*>(outputs[i]); };
  const Normalization input{in(4), in(5), in(6), spec.fusion.input_relu};
  kernel(spec, {in(0), in(1), out(0), in(2), in(3), input, out(1), out(2)}, work);
}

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

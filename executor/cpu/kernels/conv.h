// 2D convolution and its two gradients.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/parallel.h"
#include "scull/executor/kernel_specs.h"

namespace scull::cpu {

// `bias` has one value an output channel, or is null.
size_t ConvScratchBytes(const ConvSpec& spec, int workers);
void Conv(const ConvSpec& spec, const float* x, const float* filter, const float* bias, float* y,
          const Workspace& work);

size_t ConvInputGradScratchBytes(const ConvSpec& spec, int workers);
void ConvInputGrad(const ConvSpec& spec, const float* dy, const float* filter, float* dx,
                   const Workspace& work);

size_t ConvFilterGradScratchBytes(const ConvSpec& spec, int workers);
void ConvFilterGrad(const ConvSpec& spec, const float* x, const float* dy, float* dfilter,
                    const Workspace& work);

}  // namespace scull::cpu

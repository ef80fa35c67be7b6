// 2D pooling and its gradients. None needs scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

// `taps` may be null.
void MaxPool(const PoolSpec& spec, const float* x, float* y, uint8_t* taps, const Workspace& work);
void MaxPoolGrad(const PoolSpec& spec, const float* dy, const uint8_t* taps, float* dx,
                 const Workspace& work);

void AvgPool(const PoolSpec& spec, const float* x, float* y, const Workspace& work);
void AvgPoolGrad(const PoolSpec& spec, const float* dy, float* dx, const Workspace& work);

}  // namespace scull::cpu

// These functions run a plan's matrix products through CLBlast.
#pragma once

#include <vector>

#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/opencl/queue.h"

namespace scull::gpu::opencl {

// Cuts `gemm` into pieces whose temporary memory the device can allocate.
std::vector<Gemm> Fit(const Gemm& gemm, Queue& queue);

// `gemm` must be one of the pieces that Fit gave.
void Enqueue(const Gemm& gemm, const ScullOperands& operands, Queue& queue);

}  // namespace scull::gpu::opencl

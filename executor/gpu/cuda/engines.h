// Chooses the engine with which cuDNN runs one operation.
#pragma once

#include "scull/executor/gpu/cuda/descriptor.h"

namespace scull::gpu::cuda {

// An execution plan for the first engine, in the order of cuDNN's heuristics, that gives the same
// bits every time and rounds nothing beyond its operands' types. Throws if there is none.
Descriptor ExecutionPlanFor(cudnnHandle_t library, const Descriptor& operation);

int64_t WorkspaceBytesOf(const Descriptor& plan);

}  // namespace scull::gpu::cuda

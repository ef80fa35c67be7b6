// Readies a plan's convolutions for cuDNN.
#pragma once

#include "scull/executor/gpu/codegen/stages.h"
#include "scull/executor/gpu/cuda/gpu.h"

namespace scull::gpu::cuda {

// It throws NoAlgorithm unless the library has an engine that is exact and deterministic.
std::unique_ptr<Stage> StageOf(Gpu& gpu, const LibraryConv& conv);

}  // namespace scull::gpu::cuda

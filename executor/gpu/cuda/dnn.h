// Readies a plan's convolutions and attention for cuDNN.
#pragma once

#include "scull/executor/gpu/codegen/stages.h"
#include "scull/executor/gpu/cuda/gpu.h"

namespace scull::gpu::cuda {

// Each throws NoAlgorithm unless the library has an engine that is exact and deterministic.
std::unique_ptr<Stage> StageOf(Gpu& gpu, const LibraryConv& conv);
std::unique_ptr<Stage> StageOf(Gpu& gpu, const LibraryAttention& attention);

}  // namespace scull::gpu::cuda

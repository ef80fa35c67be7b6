// Readies a plan's matrix products for cuBLASLt.
#pragma once

#include "scull/executor/gpu/codegen/stages.h"
#include "scull/executor/gpu/cuda/gpu.h"

namespace scull::gpu::cuda {

// Throws NoAlgorithm if the library has none for it.
std::unique_ptr<Stage> StageOf(Gpu& gpu, const Gemm& gemm);

}  // namespace scull::gpu::cuda
